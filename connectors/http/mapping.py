"""From a tool's arguments to an HTTP request."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import parse_qsl, unquote

from jsonpointer import JsonPointer
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator
from urllib3 import encode_multipart_formdata

from connectors.http import styles
from connectors.http.selection import check_expression
from foundation.problems import Refused
from foundation.text.jsontext import JSON, with_value_at

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
# Headers that carry a credential, frame the request, redirect it inside the service, or are ours to set.
RESERVED_HEADER = re.compile(
    r"(?i)authorization|cookie|host|connection|content-(length|type|encoding)|transfer-encoding|te|upgrade|expect"
    r"|forwarded|proxy-.*|x-forwarded-.*|x-(http-method(-override)?|method-override|original-url|rewrite-url)"
    r"|idempotency-key|traceparent"
)
_PATH = re.compile(r"/[A-Za-z0-9\-._~!$&'()*+,;=:@%/]*")
_NEEDS_NO_CARE = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")
_FORM_STYLES = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json")
STYLES = {
    "path": ("simple", "label", "matrix", "json"),
    "header": ("simple", "json"),
    **dict.fromkeys(("query", "body", "payload"), _FORM_STYLES),
}
_CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded", "text": "text/plain"}


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None


class BodyValue(NamedTuple):
    """The object's version, and its place in a JSON body."""

    steps: Sequence[str]
    value: Any

    def put_in(self, body: Any) -> Any:
        try:
            return with_value_at(body, self.steps, self.value)
        except ValueError:
            place = "/".join(self.steps)
            raise Refused(f"These arguments leave no place for the version at /{place}. Nothing was done.") from None


class Parameter(BaseModel):
    """Where one argument goes. `body` is a field of the body, and `payload` is all of it."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    place: Literal["path", "query", "header", "body", "payload"] = Field(alias="in")
    # What the service calls it, if that is not the argument's name.
    name: str = Field(default="", max_length=200)
    style: str = ""
    explode: bool | None = None
    # Many servers decode %2F before they route, so a slash in a path value could reach another endpoint.
    slashes: bool = False
    # A JSON Pointer to its place in a JSON body, if that is not a field at the top.
    at: str = Field(default="", max_length=200, pattern=r"^(/([^~/]|~[01])+)*$")

    @model_validator(mode="after")
    def _style_fits(self) -> Self:
        if self.style not in ("", *STYLES[self.place]):
            raise ValueError(f"the styles for `in: {self.place}` are {', '.join(STYLES[self.place])}")
        if self.at and (self.place != "body" or self.name or self.at.count("/") < 2):
            raise ValueError("`at` needs `in: body` and a nested place, such as /spec/replicas; otherwise use `name`")
        return self

    @property
    def spelling(self) -> tuple[str, bool]:
        style = self.style or STYLES[self.place][0]
        return style, style == "form" if self.explode is None else self.explode


class JobMapping(BaseModel):
    """CEL over `status`, `headers` and `body`. The catalog checks and compiles it."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    url: str = Field(min_length=1)
    done: str = Field(min_length=1)
    success: str = ""


# An argument's name, where it goes, and its value.
_Placed = list[tuple[str, Parameter, Any]]
_DEFAULTS = {place: Parameter.model_validate({"in": place}) for place in STYLES}


class HttpMapping(BaseModel):
    """Unless `parameters` says otherwise, arguments fill the path, and the rest go into the query or the body."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str = Field(max_length=2000)
    parameters: dict[str, Parameter] = {}
    body: Literal["json", "form", "multipart", "text", "none"] | None = None
    content_type: str = Field(default="", pattern=r"^[ -~]{0,200}$")
    # The Accept header, for a service that is versioned by it.
    accept: str = Field(default="", pattern=r"^[ -~]{0,200}$")
    # Send no body at all when no argument for it is given.
    body_optional: bool = False
    select: Annotated[str, Field(max_length=500), AfterValidator(check_expression)] | None = None
    # CEL over `status` and `body`. The catalog checks and compiles it.
    success: str = ""
    job: JobMapping | None = None

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("path")
    @classmethod
    def _plain_path(cls, path: str) -> str:
        route, _, query = path.partition("?")
        if not _PATH.fullmatch(PLACEHOLDER.sub("x", route)) or _climbs(route) or not _PATH.fullmatch(f"/{query}"):
            raise ValueError(
                "write a path such as /services/{name}: a leading slash, no dot segment, and only a fixed query"
            )
        return path

    @model_validator(mode="after")
    def _parameters_fit(self) -> Self:
        places = [parameter.place for parameter in self.parameters.values()]
        if "payload" in places and (places.count("payload") > 1 or "body" in places):
            raise ValueError("an argument that is the payload leaves no room for another in the body")
        for argument, parameter in self.parameters.items():
            name = parameter.name or argument
            if parameter.place == "header" and not is_free_header(name):
                raise ValueError(f"an argument cannot set the header {name!r}")
            if parameter.place == "path" and argument not in self.placeholders:
                raise ValueError(f"the path has no {{{argument}}}")
            if parameter.place in ("body", "payload") and self.encoding == "none":
                raise ValueError(f"{argument} goes into the body, but this request has none")
            if parameter.at and self.encoding != "json":
                raise ValueError(f"`at` needs a JSON body, so {argument} cannot have it")
            if parameter.at and sum(other.at == parameter.at for other in self.parameters.values()) > 1:
                raise ValueError(f"two arguments would go to {parameter.at}")
        return self

    @cached_property
    def placeholders(self) -> list[str]:
        return PLACEHOLDER.findall(self.path)

    @cached_property
    def encoding(self) -> str:
        return self.body or ("none" if self.method in ("GET", "DELETE") else "json")

    @cached_property
    def _pieces(self) -> list[str]:
        """The path's text and its placeholders' names, in turn."""
        return PLACEHOLDER.split(self.path)

    @cached_property
    def _only_in_path(self) -> set[str] | None:
        """The placeholders, if a call that has no other arguments needs only its path."""
        return set(self.placeholders) if self.encoding == "none" and not self.parameters else None

    def argument_for_field(self, field: str) -> str | None:
        """The argument that goes into this field of the body."""
        for argument, parameter in self.parameters.items():
            if parameter.place == "body" and not parameter.at and (parameter.name or argument) == field:
                return argument
        return None if field in self.parameters or field in self.placeholders else field

    def build(self, arguments: JSON, extra: BodyValue | None = None) -> Request:
        first, *others = self._pieces
        for argument, text in zip(others[::2], others[1::2], strict=True):
            first += self._segment(argument, arguments.get(argument)) + text
        path, _, fixed_query = first.partition("?")
        if _climbs(path):
            raise Refused("These arguments would make a path with a dot segment.")
        if not fixed_query and self._only_in_path is not None and arguments.keys() <= self._only_in_path:
            return Request(self.method, path, self._own_headers(), None)
        placed: dict[str, _Placed] = {place: [] for place in STYLES}
        rest = _DEFAULTS["query" if self.encoding == "none" else "body"]
        for argument, value in arguments.items():
            parameter = self.parameters.get(argument, _DEFAULTS["path"] if argument in self.placeholders else rest)
            if parameter is rest and argument in self._names_in(rest.place):
                raise Refused(f"{argument}: this is not an argument of this tool.")
            placed[parameter.place].append((parameter.name or argument, parameter, value))
        fixed = [(name, rest, value) for name, value in parse_qsl(fixed_query, keep_blank_values=True)]
        query = "&".join(f"{name}={value}" for name, value in _pairs(fixed + placed["query"], self._names_in("query")))
        headers = self._own_headers()
        headers |= {name: _header(name, p, value) for name, p, value in placed["header"] if value is not None}
        body, content_type = self._body(placed["body"], placed["payload"], extra)
        headers |= {"Content-Type": content_type} if body is not None else {}
        return Request(self.method, f"{path}?{query}" if query else path, headers, body)

    def _own_headers(self) -> dict[str, str]:
        return {"Accept": self.accept} if self.accept else {}

    def _names_in(self, place: str) -> set[str]:
        """What the service calls the declared arguments. Only they may set these, since rules check only them."""
        return {p.name or argument for argument, p in self.parameters.items() if p.place == place}

    def _segment(self, argument: str, value: Any) -> str:
        parameter = self.parameters.get(argument)
        if parameter is None and type(value) is str and _NEEDS_NO_CARE.fullmatch(value):
            return value
        pieces = [styles.plain(part) for part in styles.parts(value)] if value is not None else []
        is_unplanned = parameter is None and isinstance(value, dict | list)
        # Encoding leaves dots alone.
        if is_unplanned or not pieces or not all(pieces) or any(map(_climbs, pieces)):
            raise Refused(
                f"{argument}: it goes into a URL path, so it must be one non-empty value with no '.' or '..' segment."
            )
        parameter = parameter or _DEFAULTS["path"]
        if not parameter.slashes and any(re.search(r"[/\\]", piece) for piece in pieces):
            raise Refused(
                f"{argument}: it goes into a URL path, so it cannot hold a slash. If the service takes one there, "
                f"an admin can set `slashes: true` on {argument} under the tool's http.parameters."
            )
        return styles.joined(parameter.name or argument, value, *parameter.spelling, styles.encode)

    def _body(self, fields: _Placed, payload: _Placed, extra: BodyValue | None) -> tuple[bytes | None, str]:
        if self.encoding == "none" or (self.body_optional and not (fields or payload or extra)):
            return None, ""
        if payload and fields:
            raise Refused(f"{fields[0][0]}: this is not an argument of this tool.")
        whole = payload[0][2] if payload else _object(fields)
        content_type = self.content_type or _CONTENT_TYPES.get(self.encoding, "")
        if self.encoding == "json":
            return json.dumps(extra.put_in(whole) if extra else whole, ensure_ascii=False).encode(), content_type
        if self.encoding == "text":
            return styles.plain(whole).encode(), content_type
        if not isinstance(whole, dict):
            raise Refused("The body must be an object.")
        fields = fields or [(name, _DEFAULTS["body"], value) for name, value in whole.items()]
        if self.encoding == "form":
            pairs = _pairs(fields, self._names_in("body"))
            return "&".join(f"{name}={value}" for name, value in pairs).encode(), content_type
        items = ((name, value if isinstance(value, list) else [value]) for name, _, value in fields)
        return encode_multipart_formdata(
            [(name, styles.plain(v)) for name, values in items for v in values if v is not None]
        )


def is_free_header(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name)) and not RESERVED_HEADER.fullmatch(
        name.replace("_", "-")
    )


def _climbs(path: str) -> bool:
    return "." in path and any(part in (".", "..") for part in re.split(r"[/\\;]", path))


def _object(fields: _Placed) -> JSON:
    nested = [field for field in fields if field[1].at]
    whole = {name: value for name, parameter, value in fields if not parameter.at}
    if len(whole) + len(nested) < len(fields):
        raise Refused("Two arguments would set the same field of the body.")
    # The deepest goes last, so that no other argument replaces a value that a rule has checked.
    for name, parameter, value in sorted(nested, key=lambda field: field[1].at.count("/")):
        try:
            whole = with_value_at(whole, JsonPointer(parameter.at).parts, value)
        except ValueError:
            raise Refused(f"{name}: the other arguments leave no place for it at {parameter.at}.") from None
    return whole


def _pairs(placed: _Placed, declared: set[str]) -> list[tuple[str, str]]:
    """An exploded object's keys become parameters. They must not stand in for an argument that a rule checks."""
    owners: dict[str, int] = {}
    result = []
    for index, (name, parameter, value) in enumerate(placed):
        for key, text in styles.pairs(name, value, *parameter.spelling):
            if owners.setdefault(key, index) != index or unquote(key) in declared - {name}:
                raise Refused(f"Two arguments would set the parameter {key}.")
            result.append((key, text))
    return result


def _header(name: str, parameter: Parameter, value: Any) -> str:
    text = styles.joined(name, value, *parameter.spelling, styles.plain)
    if not re.fullmatch(r"[ -~]{0,8000}", text):
        raise Refused(f"{name}: it goes into a header, so it must be one line of printable ASCII.")
    return text
