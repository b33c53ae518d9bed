"""The two metadata documents that lead a host from a bare 401 to the consent page."""

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from access.endpoints import MCP_SCOPE, Endpoint
from access.oauth import assertions
from access.oauth.client_metadata import NONE, PRIVATE_KEY_JWT, SECRET_METHODS
from access.oauth.token_views import GRANT_TYPES, oauth_error
from foundation.net import origin
from tenants.models import Tenant


@require_safe
def authorization_server(request: HttpRequest) -> JsonResponse:
    def url(name: str) -> str:
        return origin.absolute(reverse(f"oauth2_provider:{name}"))

    methods = [NONE, PRIVATE_KEY_JWT, *SECRET_METHODS]
    return JsonResponse(
        {
            "issuer": settings.SIGNALBOX_URL,
            "authorization_endpoint": url("authorize"),
            "token_endpoint": url("token"),
            "registration_endpoint": url("register"),
            "revocation_endpoint": url("revoke"),
            # Some hosts ask for a refresh token only if this lists offline_access. They get one either way.
            "scopes_supported": [MCP_SCOPE, "offline_access"],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": methods,
            "token_endpoint_auth_signing_alg_values_supported": assertions.ALGORITHMS,
            "revocation_endpoint_auth_methods_supported": methods,
            "revocation_endpoint_auth_signing_alg_values_supported": assertions.ALGORITHMS,
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }
    )


@require_safe
def protected_resource(request: HttpRequest, path: str = "/mcp") -> JsonResponse:
    """It answers for any toolset name, so that those names stay private."""
    endpoint = Endpoint.at(path)
    if endpoint is None or (endpoint.tenant and not Tenant.objects.filter(slug=endpoint.tenant).exists()):
        return oauth_error("not_found", "There is no MCP endpoint at this path.", 404)
    return JsonResponse(
        {
            # Hosts compare this with the URL that their user typed, so it keeps that spelling.
            "resource": f"{origin.from_host(request.get_host()) or settings.SIGNALBOX_URL}{path}",
            "resource_name": "Signalbox",
            "authorization_servers": [settings.SIGNALBOX_URL],
            "scopes_supported": [MCP_SCOPE],
            "bearer_methods_supported": ["header"],
        }
    )
