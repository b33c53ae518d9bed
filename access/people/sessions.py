"""How a browser's session was authenticated, and so which tenants it may enter."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, cast
from urllib.parse import urlencode

from allauth.account.authentication import get_authentication_records
from django.contrib.auth import logout
from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from access.models import ExternalIdentity
from connectors.models import IdentityProvider
from foundation.scope import all_tenants, tenant_scope
from tenants.actors import tenants_of
from tenants.models import Member, Tenant, User

# A session that began at a tenant's identity provider holds that tenant's slug here, until it ends.
CONFINED_TO = "confined_to"
# These two hold the user's id.
BY_OPERATOR = "by_operator"
_SECOND_FACTOR = "second_factor"
# The page that asked for a second factor, to go back to once one is added.
ONWARD = "onward"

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
        # After an edit that could have broken the provider, its admins need another way in.
        binds = Exists(provider.filter(is_proven=True)) | (Exists(provider) & Q(member__is_admin=False))
        bound = set(ExternalIdentity.objects.filter(binds, member__user=user).values_list("tenant", flat=True))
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
    request.session[ONWARD] = request.get_full_path() if request.method == "GET" or "client_id" in request.GET else ""
    context = {"needed_by": tenant, "enrolled": user.authenticator_set.exists(), "tenants": reachable_tenants(request)}
    return render(request, "pages/second_factor.html", context, status=403)


def signed_in_at(request: HttpRequest) -> datetime | None:
    """When the person last proved who they are. An identity provider's own session may be much older than ours."""
    records = get_authentication_records(request, request.user)
    times = [record.get("auth_time", 0) if record["method"] == "sso" else record["at"] for record in records]
    return datetime.fromtimestamp(max(times), UTC) if times else None


def _has_lapsed(request: HttpRequest) -> bool:
    with tenant_scope(request.session[CONFINED_TO]):
        return Member.objects.filter(user=request.user.pk, confirmed_until__lte=timezone.now()).exists()


class ConfinementMiddleware:
    """A password or second factor opens every tenant, so a session that proved less cannot change or try one."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if CONFINED_TO in request.session and request.user.is_authenticated and _has_lapsed(request):
            logout(request)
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
