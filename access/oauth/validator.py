"""The toolkit's hooks into oauthlib, overridden where its defaults are not safe for several tenants."""

from datetime import timedelta
from typing import Any

from django.utils import timezone
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2.rfc6749 import errors

from access import tokens
from access.endpoints import MCP_SCOPE, Endpoint
from access.models import AccessToken, Authorization, Client, Grant, RefreshToken
from access.oauth import assertions, documents, grants
from access.oauth.client_metadata import NONE, PRIVATE_KEY_JWT, SECRET_METHODS
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from foundation.text.jsontext import JSON

CODE_LIFETIME = timedelta(minutes=2)


def _field(request: Any, name: str) -> str:
    return str(dict(request.decoded_body or ()).get(name, ""))


def _resources(request: Any) -> list[str]:
    return [value for key, value in request.decoded_body if key == "resource"]


def _service_endpoint(request: Any) -> Endpoint:
    tenant, api = request.client.home_id, Endpoint.api(request.client.home_id)
    named = {api if url.rstrip("/") == api.url else Endpoint.named_by(url) for url in _resources(request)}
    endpoint = named.pop() if named else Endpoint(tenant)
    if named or endpoint is None or endpoint.tenant not in ("", tenant):
        description = "The resource must be one endpoint of the service account's own tenant."
        raise errors.CustomOAuth2Error("invalid_target", description=description, request=request)
    return endpoint


def _authorization(authorization_id: int) -> Authorization | None:
    with all_tenants():
        return Authorization.objects.filter(pk=authorization_id).first()


class Validator(OAuth2Validator):
    # Clients

    def _load_application(self, client_id: str | None, request: Any) -> Client | None:
        """Only a signed-in person, at the consent page, can make us fetch a document that we do not know."""
        if not (isinstance(request.client, Client) and request.client.client_id == client_id):
            client = Client.objects.filter(client_id=client_id).first() if (client_id or "").isprintable() else None
            client = client and documents.refreshed(client)
            request.client = client if client and client.is_usable() else None
        found: Client | None = request.client
        return found

    def client_authentication_required(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        return True

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        request.with_assertion = False
        if assertion := _field(request, "client_assertion"):
            client = self._load_application(request.client_id or assertions.claimed_client_id(assertion), request)
            request.with_assertion = (
                client is not None
                and PRIVATE_KEY_JWT in client.auth_methods
                and _field(request, "client_assertion_type") == assertions.ASSERTION_TYPE
                and assertions.is_valid(assertion, client)
            )
            return bool(request.with_assertion)
        if self._extract_basic_auth(request) or request.client_secret:
            proved = self._authenticate_basic_auth(request) or self._authenticate_request_body(request)
            return bool(proved) and not set(SECRET_METHODS).isdisjoint(request.client.auth_methods)
        client = self._load_application(request.client_id, request)
        return client is not None and NONE in client.auth_methods

    def is_origin_allowed(self, *args: Any, **kwargs: Any) -> bool:
        """The views answer CORS for every origin, since no cookie counts there."""
        return False

    # Scopes. There is one, and hosts ask for all sorts, so whatever they ask for they get that one.

    def validate_scopes(
        self, client_id: str, scopes: Any, client: Client, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        request.scopes = [MCP_SCOPE]
        return True

    def get_original_scopes(self, *args: Any, **kwargs: Any) -> list[str]:
        return [MCP_SCOPE]

    # Codes. The token view hashes the code before oauthlib sees it.

    def save_authorization_code(self, client_id: str, code: JSON, request: Any, *args: Any, **kwargs: Any) -> None:
        Grant.objects.create(
            authorization=request.consent,
            application=request.client,
            user=request.user,
            code=tokens.checksum(code["code"]),
            expires=timezone.now() + CODE_LIFETIME,
            redirect_uri=request.redirect_uri,
            scope=MCP_SCOPE,
            code_challenge=request.code_challenge,
            code_challenge_method=request.code_challenge_method,
        )

    def validate_code(self, client_id: str, code: str, client: Client, request: Any, *args: Any, **kwargs: Any) -> bool:
        request.grant = Grant.objects.filter(code=code, application=client, expires__gt=timezone.now()).first()
        if request.grant:
            request.scopes, request.spent = [MCP_SCOPE], (request.grant.authorization_id, 0)
        return request.grant is not None

    def get_code_challenge(self, code: str, request: Any) -> str:
        return str(request.grant.code_challenge)

    def get_code_challenge_method(self, code: str, request: Any) -> str:
        return str(request.grant.code_challenge_method)

    def confirm_redirect_uri(
        self, client_id: str, code: str, redirect_uri: str, client: Client, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        return bool(request.grant.redirect_uri_allowed(redirect_uri))

    def invalidate_authorization_code(self, *args: Any, **kwargs: Any) -> None:
        """`grants.exchange` has spent it, in the transaction that stored the tokens."""

    # Tokens

    def validate_refresh_token(
        self, refresh_token: str, client: Client, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        stored = RefreshToken.objects.filter(token_checksum=tokens.checksum(refresh_token), application=client).first()
        if stored:
            request.spent = (stored.authorization_id, stored.generation)
        return stored is not None

    def save_bearer_token(self, token: JSON, request: Any, *args: Any, **kwargs: Any) -> None:
        try:
            if request.grant_type == "client_credentials":
                with tenant_scope(request.client.home_id):
                    grants.issue_for_service(request.client, _service_endpoint(request), token)
            else:
                self._exchange(token, request)
        except Refused as refusal:
            raise errors.InvalidGrantError(description=str(refusal), request=request) from None

    def _exchange(self, token: JSON, request: Any) -> None:
        authorization_id, generation = request.spent
        authorization = _authorization(authorization_id)
        if authorization is None:
            raise errors.InvalidGrantError(request=request)
        named = map(Endpoint.named_by, _resources(request))
        if any(endpoint is None or endpoint.path != authorization.endpoint for endpoint in named):
            description = "The resource is not the endpoint that was consented to."
            raise errors.CustomOAuth2Error("invalid_target", description=description, request=request)
        with tenant_scope(authorization.tenant_id):
            grants.exchange(authorization_id, generation, token, with_assertion=request.with_assertion)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any, *args: Any, **kwargs: Any) -> None:
        for model in (AccessToken, RefreshToken):
            stored = model.objects.filter(token_checksum=tokens.checksum(token), application=request.client).first()
            if stored and (authorization := _authorization(stored.authorization_id)):
                with tenant_scope(authorization.tenant_id):
                    tokens.revoke(
                        authorization, by=authorization.member.user.email, why="The client signed out.", trusted=True
                    )
