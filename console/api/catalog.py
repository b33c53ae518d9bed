"""Curated items, as the documents that a bundle holds. An item's version is its ETag."""

from typing import Any, ClassVar

from django.http import Http404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from catalog.editing.editor import editing
from catalog.editing.kinds import TENANT
from catalog.editing.kinds.base import Kind
from console.api import description
from console.api.base import TenantViewSet
from foundation.problems import Invalid
from foundation.text.jsontext import JSON
from tenants.models import Role


class DocumentSerializer(serializers.BaseSerializer[Any]):
    def to_representation(self, row: Any) -> JSON:
        kind: Kind[Any, Any] = self.context["view"].kind
        return kind.for_admins(kind.document(row))


class _DocumentViewSet(TenantViewSet):
    kind: ClassVar[Kind[Any, Any]]
    roles = (Role.ADMIN,)
    serializer_class = DocumentSerializer

    @property
    def key(self) -> str:
        return str(self.kwargs["key"])

    def get_object(self) -> Any:
        if row := self.key.isprintable() and self.kind.find(self.key):
            return row
        raise Http404

    def retrieve(self, request: Request, **_: str) -> Response:
        return self._respond(self.get_object(), 200)

    def partial_update(self, request: Request, **_: str) -> Response:
        return self._replace(None)

    def _replace(self, base: JSON | None) -> Response:
        changes: Any = self.request.data
        if not isinstance(changes, dict):
            raise Invalid.at(message="the body must be a JSON object")
        with editing(self.author) as editor:
            document = (base or self.get_serializer(self.get_object()).data) | changes
            if document[self.kind.key] != self.key:
                raise Invalid.at(self.kind.key, message="this must be the same as in the URL")
            return self._respond(editor.put(self.kind, document, expected_version=self.expected_version), 200)

    def _respond(self, row: Any, status: int) -> Response:
        return Response(self.get_serializer(row).data, status, headers={"ETag": f'"{row.version}"'})


class ItemViewSet(mixins.ListModelMixin, _DocumentViewSet):
    lookup_url_kwarg = "key"
    lookup_value_regex = ".+"

    def get_queryset(self) -> Any:
        return self.kind.rows()

    def create(self, request: Request, **_: str) -> Response:
        with editing(self.author) as editor:
            return self._respond(editor.put(self.kind, request.data, expected_version=0), 201)

    def update(self, request: Request, **_: str) -> Response:
        return self._replace({self.kind.key: self.key})

    def destroy(self, request: Request, **_: str) -> Response:
        with editing(self.author) as editor:
            editor.remove(self.kind, self.kind.key_of(self.get_object()), expected_version=self.expected_version)
        return Response(status=204)


@extend_schema_view(**description.of_items(TENANT, "retrieve", "partial_update"))
class SettingsViewSet(_DocumentViewSet):
    """The tenant's settings, with the switches that stop a tool or all writes."""

    kind = TENANT

    @property
    def key(self) -> str:
        return self.actor.tenant


def viewset_for(kind: Kind[Any, Any]) -> Any:
    about = f"The tenant's {kind.section.replace('_', ' ')}, each as its bundle document."
    viewset: Any = type(f"{kind.name.title()}ViewSet", (ItemViewSet,), {"kind": kind, "__doc__": about})
    actions = ("list", "create", "retrieve", "update", "partial_update", "destroy")
    return extend_schema(tags=[kind.section])(extend_schema_view(**description.of_items(kind, *actions))(viewset))
