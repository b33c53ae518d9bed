"""An MCP server with its own authorization server, both from the official SDK. Only the storage is ours."""

import secrets
import time

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp_types import ToolAnnotations
from starlette.responses import HTMLResponse

from tests.support.processes import free_port
from tests.support.servers import Served


class Provider:
    def __init__(self, url):
        self.url, self.clients, self.codes, self.tokens, self.refreshes, self.consents = url, {}, {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=params.scopes or [], expires_at=time.time() + 300, **given
        )
        self.consents[code] = construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state, iss=self.url
        )
        return f"{self.url}/consent/{code}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refreshes.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.tokens.get(token)

    def _issue(self, client, scopes):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.tokens[access] = AccessToken(
            token=access, client_id=client.client_id, scopes=scopes, resource=f"{self.url}/mcp"
        )
        self.refreshes[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


def tickets_server():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    provider, registration = Provider(url), ClientRegistrationOptions(enabled=True, valid_scopes=["tickets"])
    settings = AuthSettings(
        issuer_url=url,
        resource_server_url=f"{url}/mcp",
        required_scopes=["tickets"],
        client_registration_options=registration,
    )
    server = MCPServer("tickets", auth_server_provider=provider, auth=settings)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def my_scopes() -> str:
        return " ".join(get_access_token().scopes)

    @server.custom_route("/consent/{code}", ["GET"])
    async def consent(request):
        return HTMLResponse(f'<a href="{provider.consents[request.path_params["code"]]}">Allow</a>')

    served = Served(server.streamable_http_app(), port)
    served.provider = provider
    return served
