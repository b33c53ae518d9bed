"""What the OpenAPI description needs that it cannot read from the views. Items' schemas come from their specs."""

from functools import cache
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic.json_schema import models_json_schema

from audit import chain
from catalog.editing.kinds import KINDS, TENANT
from catalog.editing.kinds.base import Kind
from foundation.text.jsontext import JSON

_COMPONENT = "#/components/schemas/{model}"
IF_MATCH = OpenApiParameter("If-Match", str, "header", description="An ETag. If it is not current, the answer is 412.")
EVENT: JSON = {
    "type": "object",
    "required": sorted(chain.FIELDS),
    "properties": {name: {"type": "string"} for name in sorted(chain.FIELDS)}
    | {"target_hash": {"type": "string", "description": "Absent if it has no target, or is of format 1."}}
    | {"seq": {"type": "integer"}, "data": {"type": ["object", "null"], "description": "Null once it is purged."}},
}
_FAILURE: JSON = {
    "description": "A refusal: 400 for a mistake, with its place; 401; 403; 404; 409 for a conflict; 412.",
    "content": {"application/json": {"schema": {"type": "object", "properties": {"detail": {"type": "string"}}}}},
}


class Bearer(OpenApiAuthenticationExtension):
    target_class = "console.api.base.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> JSON:
        return {"type": "http", "scheme": "bearer", "description": "A token made for this tenant's API."}


def page_of(item: JSON, *links: str) -> JSON:
    urls = {name: {"type": ["string", "null"], "format": "uri"} for name in ("next", *links)}
    return {
        "type": "object",
        "required": ["results", *urls],
        "properties": {"results": {"type": "array", "items": item}, **urls},
    }


def of_filter(form: type[forms.Form]) -> list[OpenApiParameter]:
    def parameter(name: str, field: Any) -> OpenApiParameter:
        values = [value for value, _ in getattr(field, "choices", ()) if value]
        return OpenApiParameter(
            name, OpenApiTypes.DATETIME if isinstance(field, forms.DateTimeField) else str, enum=values or None
        )

    return [parameter(name, field) for name, field in form.base_fields.items()]


def of_items(kind: Kind[Any, Any], *actions: str) -> dict[str, Any]:
    item = {"$ref": _COMPONENT.format(model=kind.spec.__name__)}
    key = [] if kind is TENANT else [OpenApiParameter("key", str, "path", description=f"Its {kind.key}.")]
    some = {"type": "object", "description": "Only the top-level keys to change."}
    described: dict[str, Any] = {
        "list": {"responses": {200: item}},
        "create": {"request": {"application/json": item}, "responses": {201: item}},
        "retrieve": {"responses": {200: item}, "parameters": key},
        "update": {"request": {"application/json": item}, "responses": {200: item}, "parameters": [*key, IF_MATCH]},
        "partial_update": {
            "request": {"application/json": some},
            "responses": {200: item},
            "parameters": [*key, IF_MATCH],
        },
        "destroy": {"responses": {204: None}, "parameters": [*key, IF_MATCH]},
    }
    waits = {202: OpenApiResponse({"$ref": _COMPONENT.format(model="Review")}, "It waits for a second admin.")}
    for action in ("create", "update", "partial_update", "destroy"):
        described[action]["responses"] |= waits
    return {action: extend_schema(**described[action]) for action in actions}


def complete(result: JSON, **_: Any) -> JSON:
    specs: Any = [(kind.spec, "validation") for kind in KINDS.values()]
    result["components"].setdefault("schemas", {}).update(
        models_json_schema(specs, ref_template=_COMPONENT)[1]["$defs"]
    )
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"]["4XX"] = _FAILURE
    return result


@cache
def _document() -> bytes:
    return bytes(OpenApiJsonRenderer().render(SchemaGenerator().get_schema(public=True), renderer_context={}))


@require_GET
def openapi(request: HttpRequest) -> HttpResponse:
    """It is the same for every tenant, and tells nothing about any."""
    return HttpResponse(_document(), content_type="application/json")
