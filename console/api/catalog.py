"""Curated items, as the documents that a bundle holds. An item's version is its ETag."""

from typing import Any, ClassVar

from django.http import Http404
from rest_framework import exceptions, mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from catalog.editing import editing
from catalog.kinds.base import Author, Kind
from console.api.base import TenantViewSet
from foundation.jsontext import JSON
from foundation.problems import Invalid
from tenants.models import Role


class DocumentSerializer(serializers.BaseSerializer[Any]):
    def to_representation(self, row: Any) -> JSON:
        kind: Kind[Any, Any] = self.context["view"].kind
        return kind.for_admins(kind.document(row))


class ItemViewSet(mixins.ListModelMixin, TenantViewSet):
    kind: ClassVar[Kind[Any, Any]]
    roles = (Role.ADMIN,)
    serializer_class = DocumentSerializer
    lookup_url_kwarg = "key"
    lookup_value_regex = ".+"

    def get_queryset(self) -> Any:
        return self.kind.rows()

    def get_object(self) -> Any:
        key = self.kwargs["key"]
        if row := key.isprintable() and self.kind.find(key):
            return row
        raise Http404

    def retrieve(self, request: Request, **_: str) -> Response:
        return self._respond(self.get_object(), 200)

    def create(self, request: Request, **_: str) -> Response:
        with editing(self._author) as editor:
            return self._respond(editor.put(self.kind, request.data, expected_version=0), 201)

    def update(self, request: Request, **_: str) -> Response:
        return self._replace({self.kind.key: self.kwargs["key"]})

    def partial_update(self, request: Request, **_: str) -> Response:
        return self._replace(None)

    def destroy(self, request: Request, **_: str) -> Response:
        with editing(self._author) as editor:
            editor.remove(self.kind, self.kind.key_of(self.get_object()), expected_version=self._expected_version)
        return Response(status=204)

    def _replace(self, base: JSON | None) -> Response:
        changes: Any = self.request.data
        if not isinstance(changes, dict):
            raise Invalid.at(message="the body must be a JSON object")
        with editing(self._author) as editor:
            document = (base or self.get_serializer(self.get_object()).data) | changes
            if document[self.kind.key] != self.kwargs["key"]:
                raise Invalid.at(self.kind.key, message="this must be the same as in the URL")
            return self._respond(editor.put(self.kind, document, expected_version=self._expected_version), 200)

    def _respond(self, row: Any, status: int) -> Response:
        return Response(self.get_serializer(row).data, status, headers={"ETag": f'"{row.version}"'})

    @property
    def _author(self) -> Author:
        return Author(self.actor.email, "api")

    @property
    def _expected_version(self) -> int | None:
        if "If-Match" not in self.request.headers:
            return None
        try:
            return int(self.request.headers["If-Match"].strip('"'))
        except ValueError:
            raise exceptions.ParseError("If-Match must be an ETag from this API.") from None
