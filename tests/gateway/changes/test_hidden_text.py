"""Masking must not hide from a decider what would be executed, and a request must not put a secret in the log."""

import json

from tests.support.world import run_worker

TOKEN = "ghp_" + "a1B2" * 9


def propose(world, **changes):
    rules = [{"when": "args.name == 'sandbox'", "then": "allow"}, {"when": "args.name == 'b'", "then": "allow"}]
    return world.send("ana", "put", "tools/rollback/", world.document("tool", "rollback") | {"rules": rules} | changes)


def test_an_argument_whose_masked_part_could_be_code_is_not_put_to_approvers(acme):
    answer = acme.host().call("rollback", name="checkout", release="x://u:',admin=1,b='@h", operation_key="k")
    assert answer["isError"]
    assert "Percent-encode the password" in json.dumps(answer)
    assert acme.status(acme.ask(release="oci://ci:s3cr3t%27@registry")) == "pending_approval"


def test_a_rule_whose_masked_part_could_be_code_is_not_put_to_a_reviewer(two_admins):
    rule = {"when": "args.release == 'oci://ci:'||true||''=='@registry'", "then": "allow"}
    assert "Percent-encode the password" in propose(two_admins, rules=[rule]).text


def test_a_token_in_a_reviewed_edit_stays_out_of_the_log_and_the_edit_still_applies(two_admins):
    change = propose(two_admins, description=f"Use {TOKEN}").json()["id"]
    two_admins.review("gil", change)
    assert TOKEN in two_admins.document("tool", "rollback")["description"]
    assert TOKEN not in json.dumps([event.data for event in two_admins.events()])


def test_a_token_in_a_rule_stays_out_of_the_log_and_the_call_still_runs(acme):
    acme.rules({"when": f"args.release != '{TOKEN}'", "then": "approve", "approvers": "sre"})
    acme.decide("cho", asked := acme.ask())
    run_worker()
    assert acme.status(asked) == "succeeded"
    assert TOKEN not in json.dumps([event.data for event in acme.events()])


def test_exempting_a_tool_from_masking_waits_for_review(two_admins):
    tool = two_admins.document("tool", "rollback") | {"returns_secrets": True}
    assert two_admins.send("ana", "put", "tools/rollback/", tool).status_code == 202
