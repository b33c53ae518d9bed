from contextlib import ExitStack
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from rest_framework import authentication, exceptions, pagination, parsers, permissions, viewsets
from rest_framework.request import Request

from access import bearers
from access.endpoints import Endpoint
from foundation import jsontext
from foundation.scope import tenant_scope
from tenants.actors import Actor


class BearerAuthentication(authentication.BaseAuthentication):
    """Only a token made for this tenant's API. A browser's session and an MCP token are both refused."""

    def authenticate(self, request: Request) -> Any:
        tenant = (request.parser_context or {})["kwargs"]["tenant"]
        principal = bearers.authenticate(request.headers.get("Authorization"), Endpoint.api(tenant))
        return principal.actor, principal


class HasRole(permissions.BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return view.roles is None or bool(view.actor.has_role(*view.roles))


class StrictJSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        try:
            return jsontext.parse(parser_context["request"].body)
        except ValueError as error:
            raise exceptions.ParseError(f"The body is not valid JSON: {error}.") from None


class Pages(pagination.CursorPagination):
    page_size = 100
    max_page_size = 1000
    page_size_query_param = "limit"

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (ValueError, OverflowError, ValidationError):
            raise exceptions.NotFound(self.invalid_cursor_message) from None

    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        return (view.ordering,)


class TenantViewSet(viewsets.GenericViewSet[Any]):
    authentication_classes = [BearerAuthentication]
    permission_classes = [HasRole]
    parser_classes = [StrictJSONParser]
    pagination_class: Any = Pages
    # None lets in every member.
    roles: tuple[str, ...] | None = ()
    ordering = "pk"

    @property
    def actor(self) -> Actor:
        actor: Any = self.request.user
        assert isinstance(actor, Actor)
        return actor

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as self._scope:
            return super().dispatch(request, *args, **kwargs)

    def perform_authentication(self, request: Request) -> None:
        self._scope.enter_context(tenant_scope(self.actor.tenant))
