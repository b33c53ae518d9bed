"""The token and revocation endpoints."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.debug import sensitive_post_parameters
from oauth2_provider.oauth2_backends import OAuthLibCore
from oauth2_provider.views.mixins import OAuthLibMixin

from access.tokens import checksum

GRANT_TYPES = ("authorization_code", "refresh_token", "client_credentials")
# oauthlib makes any parameter an attribute of its request, so only those that we expect get that far.
_PARAMETERS = (
    *("grant_type", "code", "code_verifier", "redirect_uri", "refresh_token", "resource", "token", "token_type_hint"),
    *("client_id", "client_secret", "client_assertion", "client_assertion_type"),
)


def oauth_error(error: str, description: str, status: int = 400) -> JsonResponse:
    body = {"error": error, "error_description": description}
    return JsonResponse(body, status=status, headers={"Cache-Control": "no-store"})


class _Backend(OAuthLibCore):
    def extract_body(self, request: HttpRequest) -> list[tuple[str, str]]:
        pairs = [(name, value) for name in _PARAMETERS for value in request.POST.getlist(name) if value]
        return [(name, checksum(value) if name == "code" else value) for name, value in pairs]


@method_decorator(sensitive_post_parameters(), name="dispatch")
class _FormEndpoint(OAuthLibMixin, View):
    oauthlib_backend_class = _Backend

    def post(self, request: HttpRequest) -> HttpResponse:
        if request.content_type != "application/x-www-form-urlencoded" or request.META.get("QUERY_STRING"):
            return oauth_error("invalid_request", "Send the parameters as a URL-encoded form body, with no query.")
        for name in _PARAMETERS:
            values = request.POST.getlist(name)
            if (len(values) > 1 and name != "resource") or not all(v.isascii() and v.isprintable() for v in values):
                return oauth_error("invalid_request", f"{name} must be given once, in printable ASCII.")
        try:
            return self.answer(request)
        except ValueError:
            return oauth_error("invalid_request", "The request could not be read.")

    def answer(self, request: HttpRequest) -> HttpResponse:
        raise NotImplementedError

    def relay(self, result: tuple[Any, dict[str, str], str | None, int]) -> HttpResponse:
        _, headers, body, status = result
        return HttpResponse(body or "", status=status, headers={"Content-Type": "application/json"} | headers)


class TokenView(_FormEndpoint):
    def answer(self, request: HttpRequest) -> HttpResponse:
        if not request.POST.get("grant_type"):
            return oauth_error("invalid_request", "grant_type is missing.")
        if request.POST["grant_type"] not in GRANT_TYPES:
            return oauth_error("unsupported_grant_type", f"The grant types are {', '.join(GRANT_TYPES)}.")
        return self.relay(self.create_token_response(request))


class RevocationView(_FormEndpoint):
    def answer(self, request: HttpRequest) -> HttpResponse:
        return self.relay(self.create_revocation_response(request))
