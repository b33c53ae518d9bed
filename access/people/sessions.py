"""How a browser's session was authenticated, and so which tenants it may enter."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, cast
from urllib.parse import urlencode

from allauth.account.authentication import get_authentication_records
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from access.models import ExternalIdentity
from connectors.models import IdentityProvider
from foundation.scope import all_tenants
from tenants.actors import tenants_of
from tenants.models import Tenant, User

# A session that began at a tenant's identity provider holds that tenant's slug here, until it ends.
CONFINED_TO = "confined_to"
# These two hold the user's id.
BY_OPERATOR = "by_operator"
_SECOND_FACTOR = "second_factor"

_SIGN_IN_STEPS = ("mfa_authenticate", "mfa_reauthenticate", "mfa_login_webauthn", "mfa_reauthenticate_webauthn")
_PASSWORD_PAGES = ("account_change_password", "account_set_password", "account_reauthenticate")


def reachable_tenants(request: HttpRequest, user: User | None = None) -> list[Tenant]:
    """Single sign-on opens only its own tenant. Once a member has used it, no other sign-in opens that tenant.

    Otherwise a person's mailbox, through a password reset, would get round all that the provider checks.
    """
    user = user or cast(User, request.user)
    tenants = tenants_of(user)
    if confined := request.session.get(CONFINED_TO):
        return [tenant for tenant in tenants if tenant.slug == confined]
    if request.session.get(BY_OPERATOR) == user.pk:
        return tenants
    with all_tenants():
        provider = IdentityProvider.objects.filter(tenant=OuterRef("tenant"), issuer=OuterRef("issuer"))
        bound = set(
            ExternalIdentity.objects.filter(Exists(provider), member__user=user).values_list("tenant", flat=True)
        )
    return [tenant for tenant in tenants if tenant.slug not in bound]


def note_second_factor(request: HttpRequest | None, user: User, **_: Any) -> None:
    if request is not None:
        request.session[_SECOND_FACTOR] = user.pk


def has_second_factor(request: HttpRequest) -> bool:
    return bool(request.session.get(_SECOND_FACTOR) == request.user.pk)


def lacks_second_factor(request: HttpRequest, tenant: Tenant) -> bool:
    return tenant.require_second_factor and not has_second_factor(request)


def ask_for_second_factor(request: HttpRequest, tenant: Tenant) -> HttpResponse:
    user: Any = request.user
    context = {"needed_by": tenant, "enrolled": user.authenticator_set.exists(), "tenants": reachable_tenants(request)}
    return render(request, "pages/second_factor.html", context, status=403)


def signed_in_at(request: HttpRequest) -> datetime | None:
    """When the person last proved who they are. An identity provider's own session may be much older than ours."""
    records = get_authentication_records(request, request.user)
    times = [record.get("auth_time", 0) if record["method"] == "sso" else record["at"] for record in records]
    return datetime.fromtimestamp(max(times), UTC) if times else None


class ConfinementMiddleware:
    """A password or second factor opens every tenant, so a session that proved less cannot change or try one."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        name = (request.resolver_match and request.resolver_match.url_name) or ""
        user: Any = request.user
        if not name.startswith(("account_", "mfa_")):
            return None
        if CONFINED_TO not in request.session:
            manages = name.startswith("mfa_") and name not in _SIGN_IN_STEPS and user.is_authenticated
            if manages and not has_second_factor(request) and user.authenticator_set.exists():
                return redirect(f"{reverse('mfa_reauthenticate')}?{urlencode({'next': request.path})}")
        elif name == "account_login" and not user.is_authenticated:
            # A single sign-on that did not end in a sign-in.
            request.session.flush()
        elif name in _PASSWORD_PAGES or name.startswith("mfa_"):
            message = (
                "You came in through single sign-on. To manage a password or second factor, sign in with a password."
            )
            return render(
                request, "pages/notice.html", {"title": "Not in this session", "message": message}, status=403
            )
        return None
