"""Sign-ins go into the audit log of each tenant that the person belongs to."""

from typing import Any

from django.http import HttpRequest

from audit import log
from foundation.scope import tenant_scope
from tenants.actors import tenants_of
from tenants.models import User


def record_for(user: User, action: str, *, by: str = "", outcome: str = "", **data: Any) -> None:
    for tenant in tenants_of(user):
        with tenant_scope(tenant.slug):
            log.record(log.Entry(action, actor=by or user.email, subject=user.email, outcome=outcome, data=data))


def signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    methods = [record["method"] for record in request.session.get("account_authentication_methods", ())]
    record_for(user, "user.signed_in", outcome="succeeded", methods=methods)


def sign_in_failed(credentials: dict[str, str], **_: Any) -> None:
    email = (credentials.get("email") or credentials.get("username") or "").lower()
    if user := User.objects.filter(email=email).first():
        record_for(user, "user.signed_in", outcome="refused")
