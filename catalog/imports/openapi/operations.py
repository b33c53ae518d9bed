"""Each operation of a description as a tool."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from catalog.imports.offers import Offer, prose, short_name, without_blanks
from catalog.imports.openapi import swagger
from catalog.imports.openapi.description import Description, Unservable
from catalog.imports.openapi.schemas import Converter, as_meant
from catalog.models import OPERATION_KEY, OPERATION_REASON
from connectors.http.mapping import PLACEHOLDER, STYLES, is_free_header
from connectors.models import Connection
from foundation.problems import Refused
from foundation.text.jsontext import JSON

_MAX_PATHS = 5000
_METHODS = ("get", "post", "put", "patch", "delete")
_OTHER_METHODS = ("head", "options", "trace", "query")
# In order of preference.
_ENCODINGS = {
    "json": r"application/([\w.-]+\+)?json|(\*|application)/\*",
    "form": r"application/x-www-form-urlencoded",
    "multipart": r"multipart/form-data",
    "text": r"text/[\w.+-]+",
}
# The description's own rules ignore the first three, and Signalbox sets the others.
_IMPLIED_HEADERS = ("accept", "content-type", "authorization", "idempotency-key", "traceparent", "content-length")
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def offers_in(description: Description, connection: Connection) -> Iterator[Offer]:
    if len(description.root["paths"]) > _MAX_PATHS:
        raise Refused(f"This description has over {_MAX_PATHS:,} paths. Import it in parts.")
    converter = Converter(description)
    for path, node in description.root["paths"].items():
        if path.startswith("x-"):
            continue
        try:
            item = description.follow(node)
        except Unservable as reason:
            yield Offer("tool", path, skipped=str(reason))
            continue
        for method in (name for name in item if name in _METHODS + _OTHER_METHODS):
            source = f"{method.upper()} {path}"
            try:
                yield Offer("tool", source, _Operation(description, converter, connection, item, method).document(path))
            except Unservable as reason:
                yield Offer("tool", source, skipped=str(reason))
            except _MALFORMED:
                yield Offer("tool", source, skipped="its description is not valid OpenAPI")


class _Operation:
    def __init__(
        self, description: Description, converter: Converter, connection: Connection, item: JSON, method: str
    ) -> None:
        if method not in _METHODS:
            raise Unservable(f"{method.upper()} requests are not supported")
        self._description, self._converter, self._connection = description, converter, connection
        self._item, self._method, self._operation = item, method.upper(), item[method]
        self._schema: JSON = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        self._parameters: JSON = {}

    def document(self, template: str) -> JSON:
        operation, description = self._operation, self._description
        listed = map(description.follow, [*self._item.get("parameters", ()), *operation.get("parameters", ())])
        parameters, body = list({(p["in"], p["name"]): p for p in listed}.values()), operation.get("requestBody")
        if description.is_swagger:
            parameters, body = swagger.modernise(
                parameters, operation.get("consumes", description.root.get("consumes", []))
            )
        path = self._path(template, {p["name"]: p for p in parameters if p["in"] == "path"})
        for parameter in (p for p in parameters if p["in"] != "path"):
            self._add_parameter(parameter)
        http = {"method": self._method, "path": path, **self._add_body(description.follow(body) if body else None)}
        summary, words = prose(operation.get("summary"), 200), prose(operation.get("description"), 1800)
        wanted = str(operation.get("operationId") or f"{self._method} {template}")
        document = {
            "name": short_name(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", wanted).lower()),
            "description": words if summary in words else f"{summary}\n\n{words}".strip(),
            "kind": "read" if self._method == "GET" else "write",
            "http": without_blanks(http | {"parameters": self._parameters}),
            "input_schema": {key: value for key, value in self._schema.items() if value != []},
        }
        if self._method != "GET":
            target = PLACEHOLDER.sub(lambda name: f"{{{{ {name[1]} }}}}", path)
            document |= {"target": target, "effect": re.sub(r"[{}\n]", " ", summary) or f"{self._method} {target}"}
        return without_blanks(document | {"description": document["description"] or f"{self._method} {template}"})

    def _path(self, template: str, declared: JSON) -> str:
        template = template.partition("#")[0]
        # A connection's URL that has a path of its own is the whole base.
        base = "" if urlsplit(self._connection.url).path else self._description.base_path(self._operation, self._item)
        names = {
            name: self._add_parameter(
                {"name": name, "in": "path", "schema": {"type": "string"}} | declared.get(name, {})
            )
            for name in dict.fromkeys(PLACEHOLDER.findall(template))
        }
        return quote(
            PLACEHOLDER.sub(lambda found: f"{{{names[found[1]]}}}", base + template), safe="/{}%!$&'()*+,;=:@?"
        )

    def _add_parameter(self, parameter: JSON) -> str:
        name, place, required = parameter["name"], parameter["in"], as_meant(parameter.get("required")) is True
        credential_header = (self._connection.auth or {}).get("header", "").lower()
        if place == "header" and name.lower() in (*_IMPLIED_HEADERS, credential_header):
            return ""
        if place not in STYLES or (place == "header" and not is_free_header(name)):
            if required:
                raise Unservable(f"it needs the {place} parameter {name}, which an argument may not set")
            return ""
        if "content" in parameter:
            media = next(iter(parameter["content"].values()))
            parameter = parameter | {"style": "json", "schema": media.get("schema")}
        schema = self._converter.convert(parameter.get("schema"))
        if words := prose(parameter.get("description"), 1000):
            schema["description"] = words
        return self._add(name, place, schema, required or place == "path", parameter)

    def _add(self, name: str, place: str, schema: JSON, required: bool, spelling: JSON) -> str:
        if spelling.get("style") not in (None, *STYLES[place]):
            raise Unservable(f"{name} has the style {spelling['style']}, which is not supported in the {place}")
        argument = base = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:50] or place
        argument = base = (
            f"_{base}" if base[0].isdigit() or base in ("self", "loop", "true", "false", "none", "not") else base
        )
        for attempt in range(1, len(self._schema["properties"]) + 4):
            if argument not in (*self._schema["properties"], OPERATION_KEY, OPERATION_REASON):
                break
            argument = f"{base}_{place}{attempt if attempt > 1 else ''}"
        schema.pop("readOnly", None)
        self._schema["properties"][argument] = schema
        self._schema["required"] += [argument] * required
        wire_name = {"name": name} if name != argument and place != "payload" else {}
        self._parameters[argument] = {
            "in": place,
            **wire_name,
            **{k: spelling[k] for k in ("style", "explode") if k in spelling},
        }
        return argument

    def _add_body(self, body: JSON | None) -> JSON:
        required = body is not None and as_meant(body.get("required")) is True
        found = _choose(body["content"]) if body and self._method != "GET" else None
        if found is None:
            if required:
                raise Unservable(
                    f"its body ({', '.join(body['content'] if body else ())}) is not one that a tool can send"
                )
            return {} if self._method in ("GET", "DELETE") else {"body": "none"}
        encoding, media_type, media = found
        schema = self._converter.convert(media.get("schema"))
        is_open = isinstance(schema.get("additionalProperties"), dict) or "anyOf" in schema
        if schema.get("properties") and not is_open and encoding != "text":
            self._add_fields(schema, encoding, media.get("encoding", {}))
        elif _is_file(schema):
            raise Unservable("its body is a file")
        else:
            self._add("body", "payload", schema, required, {})
        is_usual = media_type in _ENCODINGS.values() or media_type == "application/json" or "*" in media_type
        content_type = None if is_usual or encoding == "multipart" else media_type
        return {"body": encoding, "content_type": content_type, "body_optional": not required or None}

    def _add_fields(self, schema: JSON, encoding: str, spellings: JSON) -> None:
        required = schema.get("required", ())
        for name, part in schema["properties"].items():
            if encoding != "json" and _is_file(part):
                if name in required:
                    raise Unservable(f"it needs the file {name}")
                continue
            spelling = spellings.get(name, {}) if encoding == "form" else {}
            # Many descriptions forget `required` on a body that has required fields.
            self._add(name, "body", part, name in required, spelling)
        if schema.get("additionalProperties") is True:
            self._schema["additionalProperties"] = True


def _choose(content: JSON) -> tuple[str, str, JSON] | None:
    for encoding, pattern in _ENCODINGS.items():
        for media_type, media in content.items():
            if re.fullmatch(pattern, media_type.partition(";")[0].strip().lower()):
                return encoding, media_type, media or {}
    return None


def _is_file(schema: Any) -> bool:
    alternatives = [part for part in schema.get("anyOf", ()) if part.get("type") != "null"]
    is_list_of_files = "items" in schema and _is_file(schema["items"])
    return (
        schema.get("format") == "binary" or is_list_of_files or bool(alternatives and all(map(_is_file, alternatives)))
    )
