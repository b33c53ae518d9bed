import logging
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote

from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect import views as oidc
from csp.decorators import csp_replace
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from requests import RequestException

from access import throttle
from access.sso.adapter import ASKED_AFRESH
from audit import log
from audit.actions import Action
from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.scope import tenant_scope

logger = logging.getLogger(__name__)

_SLUG = r"[a-z0-9_-]{1,40}"
# What a provider that is down, wrongly set up or not speaking OpenID Connect makes allauth raise.
_PROVIDER_FAULTS = (RequestException, OAuth2Error, LookupError, ValueError, TypeError, AttributeError)


# The form's answer is a redirect to the provider, which form-action would block.
@csp_replace({"form-action": None})
@never_cache
@require_GET
def choose(request: HttpRequest) -> HttpResponse:
    onward = request.GET.get("next", "")
    named = re.search(rf"(?:/t/|tenant=)({_SLUG})", unquote(onward))
    slug = request.GET.get("tenant", named[1] if named else "").strip().lower()
    providers = []
    if re.fullmatch(_SLUG, slug):
        with tenant_scope(slug):
            providers = list(IdentityProvider.objects.filter(tenant__suspended=False))
    context = {"slug": slug, "providers": providers, "next": onward, "fresh": "fresh" in request.GET}
    return render(request, "pages/single_sign_on.html", context)


@require_POST
def login(request: HttpRequest, provider_id: str) -> HttpResponse:
    is_fresh = dict(parse_qsl(request.GET.get("auth_params", ""))).get("max_age") == "0"
    request.session[ASKED_AFRESH] = time.time() if is_fresh else 0
    return _with_provider(oidc.login, request, provider_id)


@require_GET
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _with_provider(oidc.callback, request, provider_id)


def _with_provider(view: Callable[..., HttpResponse], request: Any, provider_id: str) -> HttpResponse:
    slug, _, name = provider_id.partition(".")
    with tenant_scope(slug):
        provider = IdentityProvider.objects.filter(name=name, tenant__suspended=False).select_related("tenant").first()
        if provider is None:
            raise Http404
        if not throttle.allows("sso", throttle.address_of(request), per_minute=120):
            return _failed(request, "Too many attempts. Try again in a minute.", 429)
        request.identity_provider = provider
        try:
            return view(request, provider_id)
        except Refused as refusal:
            message = str(refusal)
        except _PROVIDER_FAULTS as error:
            logger.warning("Single sign-on through %s failed with %s.", provider_id, type(error).__name__)
            reason = error if type(error).__name__ == "ConnectionError" else "check its issuer, client id and secret"
            message = f"The identity provider could not be used: {reason}."
        log.record(
            log.Entry(Action.USER_SIGNED_IN, f"identity provider {name}", outcome="refused", data={"detail": message})
        )
        return _failed(request, message, 403)


def _failed(request: HttpRequest, message: str, status: int) -> HttpResponse:
    return render(request, "pages/notice.html", {"title": "Single sign-on failed", "message": message}, status=status)
