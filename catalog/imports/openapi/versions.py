"""Suggesting a write's `version`, where the description has a GET of the same path."""

import re
from collections.abc import Iterator
from typing import Any

from catalog.imports import summaries
from catalog.imports.offers import Offer, listed
from catalog.imports.openapi.description import MALFORMED, Description, Unservable
from catalog.imports.openapi.schemas import Converter
from catalog.models import OBJECT_VERSION
from connectors.http.mapping import PLACEHOLDER
from foundation.text.jsontext import JSON

_KUBERNETES = "/metadata/resourceVersion"
_MAY_CREATE = re.compile(r"(?i)creat|upsert|\b(add|set|put|upload|assign)\b")
_MAX_FIELDS = 2000


def suggest(
    description: Description, converter: Converter, item: JSON, write: Offer, read: Offer
) -> tuple[JSON | None, list[str]]:
    """The `version`, with the GET's source as its tool, or else a note on why there is none."""
    try:
        return _version(description, converter, item, write.document, read), []
    except Unservable as reason:
        return None, [f"No version is suggested from {read.source}, because {reason}."]
    except MALFORMED:
        return None, [f"No version is suggested from {read.source}, because its response is not valid OpenAPI."]


def _version(description: Description, converter: Converter, item: JSON, write: JSON, read: Offer) -> JSON:
    method, path = write["http"]["method"], write["http"]["path"]
    response = _response(description, item["get"])
    schemas = [description.follow(media or {}).get("schema") for media in response.get("content", {}).values()]
    fields = dict(_fields(converter, next(iter(schemas), response.get("schema")), "", 3, [_MAX_FIELDS]))
    # A list's own version, as in Kubernetes, moves with every change anywhere.
    if fields[""].get("type", "object") != "object" or ("/items" in fields and not path.endswith("}")):
        raise Unservable("it does not answer with one object")
    if _has_secrets(path, fields):
        raise Unservable("approvers would see its reply, which may hold a secret; add one together with `sensitive`")
    if OBJECT_VERSION in write["input_schema"]["properties"]:
        raise Unservable(f"this tool has its own {OBJECT_VERSION}")
    arguments = _arguments(write, read.document)
    version = {"tool": read.source, **({"arguments": arguments} if arguments else {})}
    if own := _own_version(write, fields, any(name.lower() == "etag" for name in response.get("headers", ()))):
        return version | own
    operation = description.follow(item[method.lower()])
    about = f"{write['name']} {operation.get('summary', '')}".replace("_", " ")
    if method != "DELETE" and ("201" in operation.get("responses", ()) or _MAY_CREATE.search(about)):
        raise Unservable("this tool may create the object, and then there is nothing to read")
    # The service has no version to give callers, so the object is only compared between the request and the write.
    return version | {"from": "request"}


def _response(description: Description, operation: Any) -> JSON:
    responses = description.follow(description.follow(operation).get("responses") or {})
    if "204" in responses and "200" not in responses:
        raise Unservable("it answers with no object")
    return description.follow(next((responses[key] for key in ("200", "2XX") if key in responses), None) or {})


def _fields(converter: Converter, schema: Any, place: str, depth: int, room: list[int]) -> Iterator[tuple[str, JSON]]:
    flat = converter.flat(schema)
    room[0] -= 1
    if room[0] < 0:
        raise Unservable("its response has too many fields to look for secrets in")
    yield place, flat
    if depth:
        for part in (*flat.get("oneOf", ()), *flat.get("anyOf", ()), *([flat["items"]] if "items" in flat else ())):
            yield from _fields(converter, part, f"{place}/*", depth - bool(place), room)
        for name, part in flat.get("properties", {}).items():
            yield from _fields(converter, part, f"{place}/{name}", depth - 1, room)


def _has_secrets(path: str, fields: dict[str, JSON]) -> bool:
    collection = PLACEHOLDER.sub("", path.partition("?")[0]).rstrip("/").rpartition("/")[2]
    return summaries.is_secret(collection.removesuffix("s"), {}) or any(
        summaries.is_secret(place.rpartition("/")[2], schema)
        for place, schema in fields.items()
        if schema.get("type") in ("string", "object") and "properties" not in schema
    )


def _arguments(write: JSON, read: JSON) -> JSON:
    """Each parameter that both take, since one in the query may also say which object is meant."""
    ours = {_wire(a, to): a for a, to in write["http"].get("parameters", {}).items()}
    arguments = {
        argument: f"{{{{ {ours[_wire(argument, to)]} }}}}"
        for argument, to in read["http"].get("parameters", {}).items()
        if _wire(argument, to) in ours and not _wire(argument, to)[1].lower().startswith("if-")
    }
    # The file APIs of Git services read a branch as `ref`, and write it as `branch`.
    if "ref" in read["input_schema"]["properties"] and ("body", "branch") in ours:
        arguments.setdefault("ref", f"{{{{ {ours['body', 'branch']} }}}}")
    if missing := [name for name in read["input_schema"].get("required", ()) if name not in arguments]:
        raise Unservable(f"it needs {listed(missing)}")
    return arguments


def _wire(argument: str, to: JSON) -> tuple[str, str]:
    return to["in"], to.get("name", argument)


def _own_version(write: JSON, fields: dict[str, JSON], has_etag: bool) -> JSON | None:
    """Where the service keeps the object's version, and how the write takes it back."""
    http = write["http"]
    taken = {_wire(argument, to): argument for argument, to in http.get("parameters", {}).items()}
    if_match = next((a for (place, name), a in taken.items() if (place, name.lower()) == ("header", "if-match")), None)
    if has_etag:
        return {"send_as": if_match or "If-Match"}
    if _KUBERNETES in fields:
        takes_it = http["method"] == "PUT" or "merge-patch" in http.get("content_type", "")
        return {"pointer": _KUBERNETES} | ({"send_as": _KUBERNETES} if takes_it and http["body"] == "json" else {})
    for name in summaries.VERSION_FIELDS:
        # As text, a `version` is more often the release of some software.
        if f"/{name}" in fields and (name != "version" or fields["/version"].get("type") == "integer"):
            argument = taken.get(("body", name)) or taken.get(("query", name))
            return {"pointer": f"/{name}"} | ({"send_as": argument} if argument and name != "version" else {})
    return None
