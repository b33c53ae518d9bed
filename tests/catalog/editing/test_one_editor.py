"""No change goes round the editor."""

import pytest
from django.db import transaction

from catalog.editing.editor import editing
from catalog.editing.kinds import KINDS
from catalog.editing.kinds.base import OPERATOR
from catalog.models import Tool, Toolset
from tenants.curation import OutsideEditor
from tenants.models import Group, Member, Tenant
from tests.support.world import run_worker


def revision(world):
    return Tenant.objects.get(slug=world.slug).revision


@pytest.mark.parametrize("kind", KINDS)
def test_a_curated_row_cannot_be_changed_by_itself(acme, kind):
    acme.put("webhook", {"name": "chat", "format": "slack"})
    acme.put("service_account", {"name": "bot", "owner": acme.email("cho")})
    acme.put("identity_provider", {"name": "corp", "issuer": "https://login.example", "client_id": "a"})
    acme.put("policy", {"name": "all", "rules": [{"then": "approve"}]})
    with acme.scope():
        row, rows = KINDS[kind].rows().first(), KINDS[kind].model.objects
        for change in (row.save, lambda: rows.filter(pk=row.pk).update(version=99), lambda: rows.bulk_create([row])):
            with pytest.raises(OutsideEditor), editing(OPERATOR):
                change()


def test_nor_can_it_be_deleted_or_linked(acme):
    with acme.scope():
        changes = (
            Tool.objects.get(name="rollback").delete,
            Member.objects.all().delete,
            Toolset.objects.get().tools.clear,
            Group.objects.get().members.clear,
        )
        for change in changes:
            with pytest.raises(OutsideEditor), transaction.atomic():
                change()


def delete_selected(world, model, **conditions):
    with world.scope():
        picked = list(model.objects.filter(**conditions).values_list("pk", flat=True))
    form = {"action": "delete_selected", "_selected_action": picked, "post": "yes"}
    return world.browser("ana").post(f"/admin/{model._meta.app_label}/{model._meta.model_name}/", form, follow=True)


def test_deleting_several_is_as_deleting_one(acme, deploys):
    asked = acme.ask()
    acme.decide("cho", asked)
    assert "still used by rollback" in delete_selected(acme, Tool, name="get_service").text
    delete_selected(acme, Tool)
    run_worker()
    assert [event.subject for event in acme.events("tool.deleted")] == ["rollback", "get_service"]
    assert (acme.status(asked), deploys.writes, "tools" in acme.document("toolset", "oncall")) == ("stale", [], False)


def test_the_last_two_admins_cannot_be_deleted_together(acme):
    acme.edit("member", acme.email("dee"), roles=["admin"])
    assert "last admin" in delete_selected(acme, Member, is_admin=True).text
    assert acme.events("member.deleted") == []


@pytest.mark.parametrize(("before", "after"), [([False, True], [0, 1]), ([1], [1.0])])
def test_values_that_are_equal_only_to_python_make_an_edit(acme, before, after):
    def put(values):
        schema = {"type": "object", "properties": {"name": {"enum": values}}}
        return acme.edit("tool", "get_service", input_schema=schema).version, revision(acme)

    first = put(before)
    assert (put(before), put(after)) == (first, (first[0] + 1, first[1] + 1))


def test_credentials_that_go_with_an_edit_leave_events(acme):
    acme.token("ben")
    acme.put("service_account", {"name": "bot", "owner": acme.email("ben")})
    acme.browser("ben").post("/admin/access/authorization/service/", {"account": "bot"})
    acme.edit("connection", "deploys", auth={"type": "user_key"})
    for name in ("ben", "cho"):
        link = f"/t/{acme.slug}/connect/deploys/{acme.actor(name).member_id}"
        acme.browser(name).post(link, {"key": "own", "version": 2})
    before = len(acme.events())
    acme.remove("member", acme.email("ben"))
    acme.edit("connection", "deploys", auth=None)
    actions = sorted(event.action for event in acme.events()[before:])
    assert actions == [
        "access.revoked",
        *["account.disconnected"] * 2,
        "client.deleted",
        "connection.updated",
        "member.deleted",
    ]
