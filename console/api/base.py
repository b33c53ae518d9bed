from contextlib import ExitStack
from typing import Any, TypeVar

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from rest_framework import (
    authentication,
    exceptions,
    negotiation,
    pagination,
    parsers,
    permissions,
    serializers,
    viewsets,
)
from rest_framework.request import Request

from access import bearers
from access.endpoints import Endpoint
from catalog.editing.kinds.base import Author
from console.api import description
from console.filters import Filter
from foundation.db import sizes
from foundation.scope import tenant_scope
from foundation.text import jsontext
from tenants.actors import Actor

F = TypeVar("F", bound=forms.Form)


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


class AnyAccept(negotiation.DefaultContentNegotiation):
    """Each route has one format, so a client that asks for CSV or YAML by name is not turned away."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class Pages(pagination.CursorPagination):
    page_size = 100
    max_page_size = 1000
    page_size_query_param = "limit"

    _fitting: int | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        """The page is found by its keys alone, and is made shorter if its rows are large."""
        positions = queryset.prefetch_related(None).values("pk", view.ordering.lstrip("-"))
        own = (
            field.attname for field in queryset.model._meta.concrete_fields if field.get_internal_type() == "TextField"
        )
        columns = view.large_columns or [*own]
        while True:
            keys = [row["pk"] for row in self._page_of(positions, request, view)]
            rows = next(sizes.batches(view.as_listed(queryset), keys, columns), [])
            if len(rows) == len(keys):
                return rows
            self._fitting = len(rows)

    def _page_of(self, positions: Any, request: Request, view: Any) -> Any:
        try:
            return super().paginate_queryset(positions, request, view)
        except (ValueError, OverflowError, ValidationError):
            raise exceptions.NotFound(self.invalid_cursor_message) from None

    def get_page_size(self, request: Request) -> int | None:
        return self._fitting or super().get_page_size(request)

    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        return (view.ordering,)

    def get_paginated_response_schema(self, schema: Any) -> Any:
        return description.page_of(schema["items"])


class TenantViewSet(viewsets.GenericViewSet[Any]):
    authentication_classes = [BearerAuthentication]
    permission_classes = [HasRole]
    parser_classes = [StrictJSONParser]
    content_negotiation_class: Any = AnyAccept
    pagination_class: Any = Pages
    # None lets in every member.
    roles: tuple[str, ...] | None = ()
    ordering = "pk"
    # What a page is measured by, if that is not all of a row's own texts.
    large_columns: tuple[str, ...] = ()

    def as_listed(self, matching: QuerySet[Any]) -> QuerySet[Any]:
        """What a page is loaded from, once its keys are known."""
        return matching

    @property
    def actor(self) -> Actor:
        actor: Any = self.request.user
        assert isinstance(actor, Actor)
        return actor

    @property
    def author(self) -> Author:
        return Author(self.actor.email, "api")

    @property
    def expected_version(self) -> int | None:
        if "If-Match" not in self.request.headers:
            return None
        try:
            return int(self.request.headers["If-Match"].strip('"'))
        except ValueError:
            raise exceptions.ParseError("If-Match must be an ETag from this API.") from None

    def refuse_other_parameters(self, *known: str) -> None:
        """A misspelled filter would return everything, and a misspelled dry run would be real."""
        if unknown := self.request.query_params.keys() - set(known):
            raise exceptions.ValidationError({name: [f"The parameters are {', '.join(known)}."] for name in unknown})

    def parameters(self, kind: type[F], *others: str) -> F:
        """The query as a valid form."""
        self.refuse_other_parameters(*kind.base_fields, *others)
        form = kind(self.request.query_params.dict())
        if not form.is_valid():
            raise exceptions.ValidationError({name: list(map(str, errors)) for name, errors in form.errors.items()})
        return form

    def query(self, parameters: type[serializers.Serializer[Any]]) -> Any:
        given = parameters(data=self.request.query_params.dict())
        given.is_valid(raise_exception=True)
        return given.validated_data

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as self._scope:
            return super().dispatch(request, *args, **kwargs)

    def perform_authentication(self, request: Request) -> None:
        self._scope.enter_context(tenant_scope(self.actor.tenant))


class FilteredViewSet(TenantViewSet):
    filter: type[Filter]
    other_parameters: tuple[str, ...]

    def filters(self) -> Filter:
        return self.parameters(self.filter, *self.other_parameters)

    def filter_queryset(self, queryset: Any) -> Any:
        return self.filters().matching(queryset)
