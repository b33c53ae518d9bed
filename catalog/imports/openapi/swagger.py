"""An operation's parameters and body in the shape that OpenAPI 3 gives them, also from Swagger 2.0."""

from catalog.imports.openapi.description import Description
from foundation.text.jsontext import JSON

_COLLECTIONS = {
    "csv": "form",
    "multi": "form",
    "ssv": "spaceDelimited",
    "tsv": "tabDelimited",
    "pipes": "pipeDelimited",
}


def request_of(description: Description, item: JSON, operation: JSON) -> tuple[list[JSON], JSON | None]:
    """The parameters, and the request body if there is one."""
    written = (node for holder in (item, operation) for node in description.resolve(holder.get("parameters") or ()))
    parameters = list({(p["in"], p["name"]): p for p in map(description.follow, written)}.values())
    if description.is_swagger:
        return _modernise(parameters, operation.get("consumes", description.root.get("consumes")) or [])
    return parameters, description.follow(operation["requestBody"]) if operation.get("requestBody") else None


def _modernise(parameters: list[JSON], consumes: list[str]) -> tuple[list[JSON], JSON | None]:
    modern: list[JSON] = []
    fields: list[JSON] = []
    body = None
    for old in parameters:
        if old["in"] == "body":
            content = {media_type: {"schema": old.get("schema", {})} for media_type in consumes or ["application/json"]}
            body = {"required": old.get("required", False), "content": content}
        else:
            (fields if old["in"] == "formData" else modern).append(_parameter(old))
    if fields:
        only_multipart = "multipart/form-data" in consumes and "application/x-www-form-urlencoded" not in consumes
        required = [field["name"] for field in fields if field["required"]]
        schema = {
            "type": "object",
            "properties": {field["name"]: field["schema"] for field in fields},
            "required": required,
        }
        media = {"schema": schema, "encoding": {field["name"]: field for field in fields}}
        media_type = "multipart/form-data" if only_multipart else "application/x-www-form-urlencoded"
        body = {"required": bool(required), "content": {media_type: media}}
    return modern, body


def _parameter(old: JSON) -> JSON:
    schema = {key: value for key, value in old.items() if key not in ("name", "in", "required")}
    parameter = {"name": old["name"], "in": old["in"], "required": old.get("required", False), "schema": schema}
    if old.get("type") != "array":
        return parameter
    collection = old.get("collectionFormat", "csv")
    if old["in"] in ("query", "formData"):
        return parameter | {"style": _COLLECTIONS[collection], "explode": collection == "multi"}
    return parameter | {"style": "simple" if collection == "csv" else collection}
