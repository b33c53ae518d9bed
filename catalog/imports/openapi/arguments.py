"""An operation's parameters and body as a tool's arguments, with a note for whatever cannot be sent as described."""

import re
from typing import Any

from catalog.imports.offers import listed
from catalog.imports.openapi import bodies, examples
from catalog.imports.openapi.description import Description, Unservable
from catalog.imports.openapi.schemas import Converter, Losses, as_meant
from catalog.models import OPERATION_KEY, OPERATION_REASON
from connectors.http.mapping import STYLES, is_free_header
from connectors.models import Connection
from foundation.text.jsontext import JSON

_OUR_HEADERS = ("idempotency-key", "traceparent", "content-length")
_OFTEN_HAS_SLASHES = re.compile(r"(?i).*(path|url|uri|\+|\*)|ref|branch|repo")


class Arguments:
    def __init__(self, description: Description, converter: Converter, connection: Connection) -> None:
        self._description, self._converter = description, converter
        credential = (connection.auth or {}).get("header", "")
        self._connection_headers = {name.lower() for name in ("authorization", credential, *connection.headers)}
        self.schema: JSON = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        self.parameters: JSON = {}
        # The other keys of the tool's `http`.
        self.http: JSON = {}
        self.notes: list[str] = []
        self.losses = Losses()
        # Arguments that the description marks as passwords or write-only.
        self.secret: set[str] = set()
        self._content_type = ""

    def add_parameter(self, parameter: JSON) -> str:
        """The argument's name, if it has one."""
        name, place, required = parameter["name"], parameter["in"], as_meant(parameter.get("required")) is True
        if place == "querystring":
            self._add_query_string(parameter, required)
        elif place == "header" and self._is_set_elsewhere(parameter):
            pass
        elif place not in ("path", "query", "header") or (place == "header" and not is_free_header(name)):
            self._leave_out(f"the {place} parameter {name}, which an argument may not set", required)
        else:
            return self._add_plain(parameter, required or place == "path")
        return ""

    def _add_plain(self, parameter: JSON, required: bool) -> str:
        name, place = parameter["name"], parameter["in"]
        if "content" in parameter:
            media_type, media = next(iter(parameter["content"].items()))
            style = {"style": "json"} if "json" in media_type else {}
            parameter = parameter | style | {"schema": self._description.follow(media or {}).get("schema")}
            if not style:
                self.notes.append(f"{name} is sent as plain text, and is not encoded as {media_type}.")
        schema = self._converter.convert(parameter.get("schema"), self.losses, name)
        if words := self._converter.words(parameter.get("description"), 1000, self.losses, name):
            schema["description"] = words
        argument = self._add(name, place, schema, required, parameter)
        if schema.get("format") == "password" or self._converter.flat(parameter.get("schema")).get("writeOnly"):
            self.secret.add(argument)
        if place == "path" and schema.get("type") == "string" and _may_hold_slashes(parameter):
            self.notes.append(
                f"A slash in {argument} is refused. To send it as %2F, set `slashes: true` on that parameter."
            )
        elif parameter.get("allowReserved"):
            self.notes.append(f"Reserved characters in {argument} are percent-encoded, in spite of allowReserved.")
        return argument

    def _is_set_elsewhere(self, parameter: JSON) -> bool:
        name = parameter["name"]
        if name.lower() in self._connection_headers:
            self.notes.append(f"The header {name} is not an argument. Only the connection can set it.")
        elif name.lower() in _OUR_HEADERS:
            self.notes.append(f"The header {name} is not an argument. Only Signalbox can set it.")
        elif name.lower() == "content-type":
            self._content_type = self._only_value(parameter)
        elif name.lower() != "accept":
            return False
        elif value := self._only_value(parameter):
            self.http["accept"] = value
        else:
            self.notes.append("The header Accept is not an argument. To ask for other than JSON, set `http.accept`.")
        return True

    def _only_value(self, parameter: JSON) -> str:
        schema = self._converter.convert(parameter.get("schema"), Losses(), "")
        values = schema.get("enum", ())
        value = schema.get(
            "default", values[0] if len(values) == 1 else "application/json" * ("application/json" in values)
        )
        if len(values) > 1 and value:
            self.notes.append(f"The header {parameter['name']} is not an argument, so its other values cannot be sent.")
        return value if isinstance(value, str) and re.fullmatch(r"[ -~]{1,200}", value) else ""

    def _add_query_string(self, parameter: JSON, required: bool) -> None:
        """OpenAPI 3.2 can describe the whole query as one form."""
        media = self._description.follow(parameter["content"].get("application/x-www-form-urlencoded") or {})
        schema = self._converter.convert(media.get("schema"), self.losses, parameter["name"])
        if not schema.get("properties") or "anyOf" in schema:
            self._leave_out(f"the querystring parameter {parameter['name']}, which is not a form with fields", required)
            return
        for name, part in schema["properties"].items():
            is_required = required and name in schema.get("required", ())
            self._add(name, "query", part, is_required, media.get("encoding", {}).get(name, {}))
        if schema.get("additionalProperties"):
            self.notes.append("Only the named fields of its querystring can be sent.")

    def _leave_out(self, what: str, required: bool) -> None:
        if required:
            raise Unservable(f"it needs {what}")
        self.notes.append(f"It is imported without {what}.")

    def _add(self, name: str, place: str, schema: JSON, required: bool, spelling: JSON) -> str:
        if spelling.get("style") not in (None, *STYLES[place]):
            raise Unservable(f"{name} has the style {spelling['style']}, which is not supported in the {place}")
        argument = base = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:50] or place
        argument = base = (
            f"_{base}" if base[0].isdigit() or base in ("self", "loop", "true", "false", "none", "not") else base
        )
        for attempt in range(1, len(self.schema["properties"]) + 4):
            if argument not in (*self.schema["properties"], OPERATION_KEY, OPERATION_REASON):
                break
            argument = f"{base}_{place}{attempt if attempt > 1 else ''}"
        schema.pop("readOnly", None)
        self.schema["properties"][argument] = schema
        self.schema["required"] += [argument] * required
        wire_name = {"name": name} if name != argument and place != "payload" else {}
        self.parameters[argument] = {
            "in": place,
            **wire_name,
            **{k: spelling[k] for k in ("style", "explode") if k in spelling},
        }
        return argument

    def add_body(self, method: str, described: JSON | None) -> None:
        required = described is not None and as_meant(described.get("required")) is True
        content = self._description.follow(described["content"]) if described else {}
        body = bodies.choose(content, self._is_list) if method != "GET" else None
        if body is None:
            if required:
                reason = "a GET sends none" if method == "GET" else "it is not one that a tool can send"
                raise Unservable(f"it needs its body ({', '.join(content)}), and {reason}")
            if content:
                self.notes.append(f"It is imported without its optional body ({', '.join(content)}).")
            self.http |= {} if method in ("GET", "DELETE") else {"body": "none"}
            return
        media = self._description.follow(body.media or {})
        schema = self._as_patch(body, self._converter.convert(media.get("schema"), self.losses, "body"))
        is_open = isinstance(schema.get("additionalProperties"), dict) or "anyOf" in schema
        if schema.get("properties") and not is_open and body.encoding != "text":
            self._add_fields(
                self._with_unlisted_fields(schema, media), body.encoding, media.get("encoding", {}), required
            )
            self._mark_secrets(media.get("schema"))
        elif bodies.is_file(schema):
            raise Unservable("its body is a file")
        else:
            self._add("body", "payload", schema, required, {})
        self.http |= {"body": body.encoding, "content_type": body.content_type, "body_optional": not required or None}
        if others := [media_type for media_type in content if media_type != body.media_type]:
            self.notes.append(f"Its body is sent as {body.media_type}, and never as {listed(others)}.")
        if self._content_type and self._content_type.partition(";")[0] != body.essence:
            self.notes.append(f"Its Content-Type parameter, {self._content_type}, gives way to the body's own type.")

    def _is_list(self, media: Any) -> bool:
        schema = self._converter.flat(self._description.follow(media or {}).get("schema"))
        return "array" in str(schema.get("type")) or "items" in schema

    def _as_patch(self, body: bodies.Body, schema: JSON) -> JSON:
        if body.essence == bodies.JSON_PATCH and "items" not in schema and "anyOf" not in schema:
            self.notes.append("Its body takes a list, as a JSON Patch must, though the description does not say so.")
            return dict(bodies.JSON_PATCH_SCHEMA)
        if body.essence == bodies.MERGE_PATCH and not schema.get("properties"):
            return schema | {"description": f"{bodies.MERGE_PATCH_ADVICE} {schema.get('description', '')}".strip()}
        return schema

    def _with_unlisted_fields(self, schema: JSON, media: JSON) -> JSON:
        """A tool takes only the fields that it names, so it must name those that are required or in an example."""
        used = dict.fromkeys([*schema.get("required", ()), *examples.fields_in(self._description, media)])
        described = self._converter.flat(media.get("schema")).get("properties") or schema["properties"]
        unlisted = [name for name in used if name not in described]
        if not unlisted or "additionalProperties" in schema:
            return schema
        self.notes.append(
            f"Its body's schema lacks {listed(unlisted)}, which the description uses. Any value is accepted."
        )
        required = [name for name in schema.get("required", ()) if name not in unlisted]
        return schema | {"properties": schema["properties"] | {name: {} for name in unlisted}, "required": required}

    def _add_fields(self, schema: JSON, encoding: str, spellings: JSON, is_required: bool) -> None:
        required = schema.get("required", ())
        for name, part in schema["properties"].items():
            if encoding != "json" and bodies.is_file(part):
                self._leave_out(f"the file {name}", name in required)
                continue
            spelling = spellings.get(name, {})
            if spelling.keys() & {"contentType", "headers"}:
                self.notes.append(f"{name} is sent without the type and headers that its encoding gives it.")
            # Many descriptions forget `required` on a body that has required fields.
            self._add(name, "body", part, name in required, spelling if encoding == "form" else {})
        if needed := [name for name in required if name in schema["properties"] and not is_required]:
            self.notes.append(f"Its body is described as optional, but a call must give {listed(needed)}.")
        if schema.get("additionalProperties") is True:
            self.schema["additionalProperties"] = True
        elif unknown := [name for name in required if name not in schema["properties"]]:
            self.notes.append(f"Its body requires {listed(unknown)}, which is not described and so cannot be sent.")
        for keyword in schema.keys() & {"minProperties", "maxProperties"}:
            self.losses.add("unchecked", f"{keyword} in body")

    def _mark_secrets(self, schema: Any) -> None:
        fields = self._converter.flat(schema).get("properties", {})
        for argument, parameter in self.parameters.items():
            if parameter["in"] == "body" and self._converter.flat(fields.get(parameter.get("name", argument))).get(
                "writeOnly"
            ):
                self.secret.add(argument)


def _may_hold_slashes(parameter: JSON) -> bool:
    examples = (parameter.get("example"), (parameter.get("schema") or {}).get("example"))
    is_marked = any(parameter.get(key) for key in ("allowReserved", "x-ms-skip-url-encoding", "x-multi-segment"))
    return bool(is_marked or _OFTEN_HAS_SLASHES.fullmatch(parameter["name"]) or "/" in str(examples))
