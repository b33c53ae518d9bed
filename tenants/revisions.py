"""A tenant's two revisions, which tell every process when what it has cached is out of date.

`revision` goes up with every edit, and cached rights are valid for one value of it. `catalog_revision` is the value
that `revision` had after the last edit to tools, connections, toolsets or settings. The compiled catalog and waiting
requests depend on that one, so an edit to a member leaves them alone.
"""

from collections.abc import Collection

from django.db import transaction
from django.db.models import F

from foundation.db.feed import Topic
from foundation.scope import current_tenant, tenant_scope
from tenants.models import Tenant
from tenants.signals import rights_changed


def advance(*, catalog: bool = False, users: Collection[int] = ()) -> None:
    """Call this in the transaction of an edit to the tenant in scope. `users` are those whose rights it changes."""
    slug, following = current_tenant(), F("revision") + 1
    Tenant.objects.filter(slug=slug).update(revision=following, **{"catalog_revision": following} if catalog else {})

    def tell_of_rights() -> None:
        with tenant_scope(slug):
            rights_changed.send(None, user_ids=users)

    EDITS.announce(slug)
    if users:
        transaction.on_commit(tell_of_rights, robust=True)


# Any edit to the tenant with this slug.
EDITS = Topic[str](lambda slugs: Tenant.objects.filter(slug__in=slugs).values_list("slug", "revision"))
