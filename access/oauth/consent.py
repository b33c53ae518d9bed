"""The consent page. The request is read from the query string on both GET and POST, so no form field can change it."""

import re
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlencode, urlsplit

from csp.decorators import csp_replace
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.cache import never_cache
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.views.mixins import OAuthLibMixin
from oauthlib.oauth2 import FatalClientError, OAuth2Error

from access import throttle
from access.endpoints import MCP_SCOPE, Endpoint
from access.models import Authorization, Client
from access.oauth import documents, offers, redirects
from access.people import sessions
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from tenants.models import User

_PARAMETERS = ("client_id", "redirect_uri", "response_type", "state", "code_challenge", "code_challenge_method")


@dataclass(frozen=True)
class _Asked:
    """A request whose client and redirect URI are known to belong together."""

    client: Client
    redirect_uri: str
    state: str

    def answer(self, **fields: str) -> str:
        fields |= {"state": self.state} if self.state else {}
        return f"{self.redirect_uri}{'&' if '?' in self.redirect_uri else '?'}{urlencode(fields)}"


class _Declined(Exception):
    def __init__(self, error: str, description: str) -> None:
        self.error, self.description = error, description


# Chromium applies form-action to every hop after the POST, and a host's callback may hop on to its own app.
@method_decorator([never_cache, login_required, csp_replace({"form-action": None})], name="dispatch")
class ConsentView(OAuthLibMixin, View):
    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            asked = self._identify(request)
        except Refused as refusal:
            return render(request, "oauth/refused.html", {"description": refusal}, status=400)
        try:
            return self._consent(request, asked)
        except _Declined as declined:
            return self._decline(request, asked, declined)

    post = get

    def _identify(self, request: HttpRequest) -> _Asked:
        query = request.GET
        if any(len(query.getlist(name)) > 1 or not query.get(name, "").isprintable() for name in _PARAMETERS):
            raise Refused("A parameter is repeated or is not printable.")
        client_id = query.get("client_id", "")
        if documents.is_document_url(client_id):
            if not throttle.allows("document", request.user.pk, per_minute=60):
                raise Refused("Too many attempts. Try again in a minute.")
            try:
                client = documents.client_for(client_id)
            except Refused as refusal:
                raise Refused(f"The client's metadata document at {client_id} cannot be used: {refusal}.") from None
        else:
            client = Client.objects.filter(client_id=client_id).first()
        if client is None or not client.is_usable() or not client.redirect_uris:
            raise Refused("This client is not registered. Remove the server from your host and add it again.")
        registered = client.redirect_uris.split()
        uri = query.get("redirect_uri") or (registered[0] if len(registered) == 1 else "")
        if not (redirects.is_acceptable(uri) and client.redirect_uri_allowed(uri)):
            raise Refused("The redirect URI is not one that this client registered.")
        return _Asked(client, uri, query.get("state", ""))

    def _consent(self, request: HttpRequest, asked: _Asked) -> HttpResponse:
        _check(request)
        tenants = sessions.reachable_tenants(request)
        choices = offers.offers_for(cast(User, request.user), tenants, asked.client, _resource(request))
        if not choices:
            raise _Declined("access_denied", f"{request.user} has no access to this endpoint, or it does not exist.")
        choices = [offer for offer in choices if offer.tenant.admits(asked.client.client_id)]
        if not choices:
            raise _Declined("access_denied", "Your tenant does not allow this client. An admin can change that.")
        if request.method == "POST" and "allow" not in request.POST:
            return self._send_back(asked.answer(error="access_denied"))
        key = request.POST.get("offer", choices[0].key if len(choices) == 1 else None)
        if chosen := next((offer for offer in choices if offer.key == key), None):
            if sessions.lacks_second_factor(request, chosen.tenant):
                return sessions.ask_for_second_factor(request, chosen.tenant)
            if request.method == "POST":
                return self._send_back(self._grant(request, asked, chosen))
        context = {
            "client": asked.client,
            "offers": choices,
            "redirect_host": urlsplit(asked.redirect_uri).hostname,
            "on_device": redirects.stays_on_device(asked.redirect_uri),
        }
        return render(request, "oauth/consent.html", context, status=400 if request.method == "POST" else 200)

    def _grant(self, request: HttpRequest, asked: _Asked, offer: offers.Offer) -> str:
        query = {name: request.GET[name] for name in _PARAMETERS if request.GET.get(name)}
        with tenant_scope(offer.tenant.slug), transaction.atomic():
            consent = offers.accept(offer, asked.client, second_factor=sessions.has_second_factor(request))
            credentials = {"user": request.user, "client": asked.client, "consent": consent}
            try:
                headers, _, _ = self.get_oauthlib_core().server.create_authorization_response(
                    f"{request.path}?{urlencode(query)}", scopes=[MCP_SCOPE], credentials=credentials
                )
            except (FatalClientError, OAuth2Error) as error:
                raise _Declined("invalid_request", error.description) from None
        return str(headers["Location"])

    def _decline(self, request: HttpRequest, asked: _Asked, declined: _Declined) -> HttpResponse:
        """Anyone can register a redirect URI. Unless this person already trusts it, going there is their choice."""
        location = asked.answer(error=declined.error, error_description=declined.description)
        with all_tenants():
            used_before = Authorization.objects.filter(
                client=asked.client, member__user=cast(User, request.user)
            ).exists()
        trusted = used_before or redirects.stays_on_device(asked.redirect_uri)
        if trusted and declined.error != "access_denied":
            return self._send_back(location)
        context = {
            "description": declined.description,
            "back": _with_issuer(location),
            "host": urlsplit(location).hostname,
        }
        return render(request, "oauth/refused.html", context, status=403 if declined.error == "access_denied" else 400)

    def _send_back(self, location: str) -> HttpResponse:
        return cast(HttpResponse, OAuth2ResponseRedirect(_with_issuer(location), redirects.SCHEMES))


def _with_issuer(location: str) -> str:
    return f"{location}&{urlencode({'iss': settings.SIGNALBOX_URL})}"


def _check(request: HttpRequest) -> None:
    query: Any = request.GET
    if query.get("response_type") != "code":
        raise _Declined("unsupported_response_type", "Only the authorization code flow is supported.")
    if query.get("code_challenge_method") != "S256" or not re.fullmatch(
        r"[\w-]{43}", query.get("code_challenge", ""), re.A
    ):
        raise _Declined("invalid_request", "PKCE with the S256 method is required.")
    if "none" in query.get("prompt", "").split():
        raise _Declined("consent_required", "Consent cannot be skipped.")


def _resource(request: HttpRequest) -> Endpoint | None:
    named = {Endpoint.named_by(resource) for resource in request.GET.getlist("resource") if resource}
    if None in named or len(named) > 1:
        raise _Declined("invalid_target", "The resource must be exactly one MCP endpoint of this server.")
    return next(iter(named), None)
