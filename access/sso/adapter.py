"""allauth's hooks. Each works on the one provider that `access.sso.views` found for the request."""

import time
from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp
from django.contrib.auth import logout

from access.people import sessions
from access.sso import members
from access.sso.transport import guarded_session
from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.text.jsontext import JSON


class ProviderAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: Any, *args: Any, **kwargs: Any) -> list[SocialApp]:
        provider: IdentityProvider | None = getattr(request, "identity_provider", None)
        if provider is None:
            return []
        options = {
            "server_url": f"{provider.issuer}/.well-known/openid-configuration",
            "scope": provider.scopes.split(),
            "oauth_pkce_enabled": True,
            "token_auth_method": "client_secret_basic",
        }
        names = {"provider": "openid_connect", "provider_id": provider.public_id, "name": provider.name}
        return [SocialApp(**names, client_id=provider.client_id, secret=provider.reveal(), settings=options)]

    def get_requests_session(self) -> Any:
        return guarded_session(self.request.identity_provider.tenant.egress)

    def on_authentication_error(
        self, request: Any, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        raise exception or Refused("The sign-in was cancelled, or took too long. Try again.")

    def pre_social_login(self, request: Any, sociallogin: Any) -> None:
        """Finish the sign-in here. allauth's own ending would create users and link accounts across tenants."""
        provider: IdentityProvider = request.identity_provider
        claims = _claims(provider, sociallogin.account.extra_data)
        user, onward = members.member_for(provider, claims).user, sociallogin.get_redirect_url(request)
        logout(request)
        request.session[sessions.CONFINED_TO] = provider.tenant_id
        if members.used_second_factor(provider, claims):
            sessions.note_second_factor(request, user)
        auth_time = min(float(claims.get("auth_time", 0)), time.time())
        record_authentication(request, user, "sso", provider=provider.name, auth_time=max(auth_time, 0))
        raise ImmediateHttpResponse(perform_login(request, user, email_verification="none", redirect_url=onward))


def _claims(provider: IdentityProvider, received: JSON) -> JSON:
    token, profile = received["id_token"], received["userinfo"]
    if token["iss"].rstrip("/") != provider.issuer or token["sub"] != profile["sub"]:
        raise Refused("The provider's answers do not agree with its issuer, or with each other.")
    return {**profile, **token}
