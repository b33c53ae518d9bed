"""What an operator can do to a tenant, and what they can see of it."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, Sum
from django.utils import timezone

from audit.models import Head, Watch
from catalog.editing.editor import add_tenant, editing
from catalog.editing.kinds import MEMBERS, TENANT
from catalog.editing.kinds.base import OPERATOR_PAGES, Author
from catalog.models import Tool
from foundation.problems import Invalid, Refused
from foundation.scope import all_tenants, tenant_scope
from foundation.text.jsontext import JSON
from gateway.models import MetricBucket, Operation, Status
from tenants.actors import active_admins
from tenants.models import Member, Role, Tenant


def author(email: str) -> Author:
    return Author(email, OPERATOR_PAGES)


@transaction.atomic
def create(settings: JSON, admin: str, *, by: Author) -> Member:
    slug = TENANT.spec.parse(settings).slug
    with tenant_scope(slug):
        if not add_tenant(slug):
            raise Invalid.at("slug", message="there already is a tenant with this short name")
        with editing(by) as editor:
            editor.put(TENANT, settings)
        return add_first_admin(admin, by=by)


def needs_an_admin() -> bool:
    return not active_admins().filter(has_joined=True).exists()


def add_first_admin(email: str, *, by: Author) -> Member:
    """Only while the tenant has none who has come in, or an operator could let themselves into any tenant."""
    with editing(by) as editor:
        if not needs_an_admin():
            raise Refused("This tenant has an admin, and only its admins can add another.")
        for invited in active_admins().exclude(user__email=email.lower()):
            editor.remove(MEMBERS, str(invited))
        stored = MEMBERS.find(email.lower())
        document = MEMBERS.document(stored) if stored else {"email": email}
        roles = sorted({*document.get("roles", ()), Role.ADMIN.value})
        member: Member = editor.put(MEMBERS, document | {"roles": roles, "deactivated": False})
    return member


def with_usage(tenants: list[Tenant]) -> list[tuple[Tenant, JSON]]:
    def by_tenant(rows: Any, total: Any = None) -> JSON:
        return dict(rows.filter(tenant__in=slugs).values_list("tenant").annotate(n=total or Count("pk")).order_by())

    slugs = [tenant.slug for tenant in tenants]
    last_day = MetricBucket.objects.filter(seconds=3600, start__gt=timezone.now() - timedelta(days=1))
    with all_tenants():
        counts = {
            "members": by_tenant(Member.objects.filter(deactivated=False)),
            "admins": by_tenant(active_admins()),
            "tools": by_tenant(Tool.objects),
            "calls": by_tenant(last_day, Sum("calls")),
            "errors": by_tenant(last_day, Sum("errors")),
            "waiting": by_tenant(Operation.objects.filter(status=Status.PENDING)),
            "events": by_tenant(Head.objects, Sum("seq")),
            "is_broken": by_tenant(Watch.objects.exclude(problem="")),
        }
    return [(tenant, {name: found.get(tenant.slug, 0) for name, found in counts.items()}) for tenant in tenants]
