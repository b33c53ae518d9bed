import pytest

from foundation.db.compiled import CompiledQuery
from foundation.scope import ScopeError, all_tenants
from tenants.models import Member


def test_a_compiled_query_is_written_once_and_keeps_to_the_tenant_in_scope(acme, other):
    built = []

    def build(email):
        built.append(email)
        return Member.objects.filter(user__email=email, is_admin=True).values_list("tenant_id")

    admin = CompiledQuery(build)
    with acme.scope():
        assert [admin(email) for email in (acme.email("ana"), acme.email("ben"))] == [[(acme.slug,)], []]
    with other.scope():
        assert [admin(world.email("ana")) for world in (acme, other)] == [[], [(other.slug,)]]
    assert len(built) == 1
    with all_tenants():
        assert admin(acme.email("ana")) == [(acme.slug,)]
    with pytest.raises(ScopeError):
        admin(acme.email("ana"))
