import json

import pytest

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from foundation.problems import Invalid

pytestmark = pytest.mark.once


def apply(world, prune=False, **sections):
    bundle = {"format": 1, "overwrite": False, "tenant": {"slug": world.slug}, "groups": [{"name": "new"}]}
    return list(map(str, bundles.apply(json.dumps(bundle | sections), by=OPERATOR, prune=prune)))


def test_an_item_that_agrees_with_the_bundle_keeps_its_other_keys(acme):
    sections = {"connections": [{"name": "deploys", "url": acme.upstream.url}], "toolsets": [{"name": "oncall"}]}
    assert apply(acme, **sections) == ["created group new"]


@pytest.mark.parametrize(
    "sections",
    [
        {"connections": [{"name": "deploys", "url": "https://elsewhere.example"}]},
        {"connections": [{"name": "deploys", "auth": {"type": "bearer", "secret": "another-secret"}}]},
        {"toolsets": [{"name": "oncall", "groups": ["everyone"]}]},
        {"members": [{"email": "BEN@SLUG.example", "roles": ["admin"]}]},
    ],
)
def test_an_item_that_differs_stops_the_whole_bundle(acme, sections):
    before = len(acme.events())
    with pytest.raises(Invalid, match="already has a different"):
        apply(acme, **json.loads(json.dumps(sections).replace("SLUG", acme.slug)))
    assert len(acme.events()) == before


def test_it_can_create_a_tenant_but_not_change_one(acme):
    tenant = {"slug": f"{acme.slug}-2", "name": "Second"}
    assert apply(acme, tenant=tenant) == [f"created tenant {acme.slug}-2", "created group new"]
    assert apply(acme, tenant=tenant) == []
    with pytest.raises(Invalid, match="the tenant's settings differ"):
        apply(acme, tenant=tenant | {"name": "Changed"})


def test_it_cannot_prune_and_takes_only_true_or_false(acme):
    with pytest.raises(Invalid, match="cannot be used to prune"):
        apply(acme, prune=True)
    with pytest.raises(Invalid, match="true or false"):
        apply(acme, overwrite="no")
