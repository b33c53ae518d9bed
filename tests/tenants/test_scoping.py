import pytest
from django.apps import apps
from django.db import transaction

from audit.models import Event, SearchBlock, Watch
from catalog.models import Runbook, Tool, Toolset
from connectors.models import Connection
from foundation.scope import ScopeError, all_tenants
from tenants.actors import tenants_of
from tenants.curation import Edit, storing
from tenants.models import Group
from tenants.scoping import TenantModel

SCOPED = [model for model in apps.get_models() if issubclass(model, TenantModel)] + [Event, SearchBlock, Watch]


@pytest.fixture
def theirs(other):
    with other.scope():
        return Connection.objects.get()


@pytest.mark.parametrize("model", SCOPED)
def test_a_query_with_no_tenant_in_scope_raises(model):
    for manager in (model.objects, model._base_manager):
        with pytest.raises(ScopeError):
            manager.exists()
    with pytest.raises(ScopeError):
        model.objects.all().delete()


def test_every_model_with_a_tenant_is_scoped():
    with_tenant = {model for model in apps.get_models() if any(f.name == "tenant" for f in model._meta.fields)}
    assert {model.__name__ for model in with_tenant - set(SCOPED)} == {"Head"}


def test_a_queryset_takes_the_scope_in_which_it_runs(acme, other):
    connections = Connection.objects.values_list("tenant_id", flat=True)
    for world in (acme, other):
        with world.scope():
            assert list(connections.all()) == [world.slug]


def test_another_tenants_row_does_not_exist(acme, theirs):
    with acme.scope(), storing(Edit("tests", [])):
        assert not Connection.objects.filter(pk=theirs.pk).exists()
        assert Connection.objects.filter(pk=theirs.pk).update(url="http://elsewhere") == 0


def test_writing_needs_exactly_one_tenant(acme):
    for write in (Group(name="a").save, lambda: Group.objects.bulk_create([Group(name="a", tenant_id=acme.slug)])):
        with pytest.raises(ScopeError):
            write()
        with all_tenants(), pytest.raises(ScopeError):
            write()


def test_a_row_cannot_be_saved_deleted_or_moved_from_another_tenant(acme, other, theirs):
    with acme.scope():
        for write in (theirs.save, theirs.delete, lambda: Runbook.objects.update(tenant_id=other.slug)):
            with pytest.raises(ScopeError):
                write()


def test_a_foreign_key_cannot_point_into_another_tenant(acme, theirs):
    with acme.scope():
        for write in (
            Tool(name="a", connection=theirs).save,
            Tool(name="a", connection_id=theirs.pk).save,
            lambda: Tool.objects.update(connection=theirs),
            lambda: Tool.objects.update(connection_id=theirs.pk),
            lambda: Tool.objects.bulk_create([Tool(name="a", connection=theirs)]),
        ):
            with pytest.raises(ScopeError):
                write()


def test_a_many_to_many_link_cannot_point_into_another_tenant(acme, other):
    with other.scope():
        their_tool = Tool.objects.first()
    with acme.scope(), storing(Edit("tests", [])), pytest.raises(ScopeError), transaction.atomic():
        Toolset.objects.get().tools.add(their_tool.pk)


def test_following_a_foreign_key_is_scoped_too(acme):
    with acme.scope():
        tool = Tool.objects.first()
    with pytest.raises(ScopeError):
        _ = tool.connection


def test_one_user_has_separate_rights_in_each_tenant(acme, other):
    other.put("member", {"email": acme.email("ana").upper(), "roles": ["auditor"]})
    assert {tenant.slug for tenant in tenants_of(acme.user("ana"))} == {acme.slug, other.slug}
    assert (acme.actor("ana").roles, other.actor(acme.email("ana")).roles) == ({"admin"}, {"auditor"})
