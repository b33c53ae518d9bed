"""Sign-ins go into the audit log of each tenant that the person belongs to."""

from collections.abc import Callable
from typing import Any

from allauth.account.authentication import get_authentication_records
from django.http import HttpRequest

from access.people.sessions import reachable_tenants
from audit import log
from audit.actions import Action
from foundation.scope import tenant_scope
from tenants.actors import tenants_of
from tenants.models import Tenant, User


def record_for(
    user: User, action: Action, *, by: str = "", outcome: str = "", tenants: list[Tenant] | None = None, **data: Any
) -> None:
    tenants = tenants_of(user) if tenants is None else tenants
    # Any admin can add any address. That must not let them watch someone who works elsewhere.
    for tenant in [tenant for tenant in tenants if tenant.is_joined] or tenants:
        with tenant_scope(tenant.slug):
            log.record(log.Entry(action, actor=by or user.email, subject=user.email, outcome=outcome, data=data))


def signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    methods = [record["method"] for record in get_authentication_records(request, user)]
    record_for(
        user, Action.USER_SIGNED_IN, outcome="succeeded", tenants=reachable_tenants(request, user), methods=methods
    )


def recorder(action: Action, outcome: str = "") -> Callable[..., None]:
    """A receiver for one of allauth's signals about a user."""
    return lambda user, **_: record_for(user, action, outcome=outcome)


def sign_in_failed(credentials: dict[str, str], **_: Any) -> None:
    email = (credentials.get("email") or credentials.get("username") or "").lower()
    if user := User.objects.filter(email=email).first():
        record_for(user, Action.USER_SIGNED_IN, outcome="refused")
