from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from access.endpoints import Endpoint
from approvals.models import Approval
from tests.support.host import operation, text
from tests.support.world import hidden_fields, run_worker


def test_with_no_rule_a_write_needs_one_approver_of_any_group(acme):
    acme.rules()
    asked = acme.ask()
    acme.decide("fay", asked)
    run_worker()
    assert acme.status(asked) == "succeeded"


def test_a_rule_that_errors_denies(acme, deploys):
    acme.rules({"when": 'args.ticket_pin == "x"', "then": "deny"}, {"then": "allow"})
    result = acme.host().call("rollback", name="a", release="v1", operation_key="k")
    assert (operation(result)["status"], deploys.received) == ("denied", [])
    assert "could not be evaluated" in text(result)


def test_a_call_that_too_few_could_approve_is_refused_at_once(acme):
    acme.rules({"then": "approve", "approvers": "sre", "quorum": 2})
    result = acme.host("cho").call("rollback", name="a", release="v1", operation_key="k")
    assert operation(result)["status"] == "denied"
    assert "2 approvers in the group sre other than you, and there is 1" in text(result)


@pytest.mark.parametrize(("name", "status"), [("cho", 409), ("ben", 404), ("fay", 404), ("ana", 409), ("dee", 409)])
def test_only_another_approver_of_the_group_decides(acme, deploys, name, status):
    asked = acme.ask(acme.host("cho"))
    assert 'value="approve"' not in acme.browser(name).get(acme.page(asked)).text
    assert acme.decide(name, asked).status_code == status
    run_worker()
    assert (acme.status(asked), deploys.writes) == ("pending_approval", [])
    assert len(acme.events("operation.action_refused")) == (status == 409)


def test_only_a_signed_in_browser_decides(acme, other):
    asked = acme.ask()
    form = {"decision": "approve", "digest": acme.operation(asked).approval.digest}
    for endpoint in (Endpoint(acme.slug), Endpoint.api(acme.slug)):
        bearer = Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {acme.token('cho', endpoint)}"})
        assert bearer.post(acme.page(asked), form).url.startswith("/accounts/login/")
    assert acme.api("cho").post(f"/api/v1/t/{acme.slug}/approvals/{asked}/", form).status_code == 405
    assert acme.browser("cho", enforce_csrf_checks=True).post(acme.page(asked), form).status_code == 403
    assert other.browser("cho").post(acme.page(asked), form).status_code == 404
    assert other.browser("cho").post(other.page(asked), form).status_code == 404
    assert acme.operation(asked).approval.status == "pending"


def test_a_quorum_counts_each_person_once(acme):
    acme.rules({"then": "approve", "quorum": 2})
    asked = acme.ask()
    assert [acme.decide("cho", asked).status_code for _ in range(2)] == [302, 302]
    run_worker()
    assert acme.status(asked) == "pending_approval"
    acme.decide("eve", asked)
    run_worker()
    assert acme.status(asked) == "succeeded"


def test_a_removed_approvers_yes_no_longer_counts(acme):
    acme.rules({"then": "approve", "quorum": 2})
    asked = acme.ask()
    acme.decide("cho", asked)
    acme.remove("member", acme.email("cho"))
    for name, status in (("eve", "pending_approval"), ("fay", "succeeded")):
        acme.decide(name, asked)
        run_worker()
        assert acme.status(asked) == status


def test_one_denial_ends_it(acme, deploys):
    acme.rules({"then": "approve", "quorum": 2})
    asked = acme.ask()
    acme.decide("cho", asked)
    acme.decide("eve", asked, "deny", comment="Not during the sale.")
    assert acme.decide("fay", asked).status_code == 409
    run_worker()
    assert ("Not during the sale." in text(acme.host().status(asked)), deploys.writes) == (True, [])


def test_only_the_requester_cancels_and_may_until_it_runs(acme, deploys):
    asked = acme.ask()
    acme.decide("cho", asked)
    assert [acme.browser(n).post(acme.page(asked), {"action": "cancel"}).status_code for n in ("cho", "ben")] == [
        409,
        302,
    ]
    run_worker()
    assert (acme.status(asked), deploys.writes) == ("cancelled", [])


def test_a_decision_binds_to_what_the_page_showed(acme):
    first, second = acme.ask(), acme.ask(release="v1")
    shown = hidden_fields(acme.browser("cho").get(acme.page(first)))
    for digest in (shown["digest"], ""):
        assert acme.decide("cho", second, digest=digest).status_code == 409
    assert acme.decide("cho", first, digest=shown["digest"]).status_code == 302


def test_nobody_decides_after_the_expiry_or_before_a_required_reason(acme):
    acme.rules({"then": "approve", "require_reason": True})
    unexplained, late = acme.ask(), acme.ask(operation_reason="Errors.")
    with acme.scope():
        Approval.objects.filter(pk=late).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert [acme.decide("cho", asked).status_code for asked in (unexplained, late)] == [409, 409]
    assert (acme.status(unexplained), acme.status(late)) == ("pending_approval", "expired")


def test_a_confirmation_is_the_requesters_alone(acme):
    acme.rules({"then": "confirm"})
    asked = acme.ask()
    assert acme.browser("ana").post(acme.page(asked), {"action": "confirm"}).status_code == 409
    assert acme.decide("ben", asked).status_code == 409
    assert acme.operation(asked).approval.status == "pending"


def test_a_nul_cannot_hide_the_rest_of_an_argument_from_a_rule(acme, deploys):
    assert (acme.status(acme.ask(name="sandbox\0prod")), deploys.received) == ("denied", [])
