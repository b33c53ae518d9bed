"""From a tool's arguments to an HTTP request."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote, urlencode

from pydantic import BaseModel, ConfigDict, field_validator

from foundation.jsontext import JSON
from foundation.problems import Refused

_PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
_PATH = re.compile(r"/[A-Za-z0-9\-._~!$&'()*+,;=:@%/]*")


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None


class HttpMapping(BaseModel):
    """Arguments fill the path. The rest go into the query (GET, DELETE) or a JSON body."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("path")
    @classmethod
    def _plain_path(cls, path: str) -> str:
        if not _PATH.fullmatch(_PLACEHOLDER.sub("x", path)) or _climbs(path):
            raise ValueError("write a path such as /services/{name}: a leading slash, and no query or dot segment")
        return path

    @property
    def placeholders(self) -> list[str]:
        return _PLACEHOLDER.findall(self.path)

    def build(self, arguments: JSON) -> Request:
        path = _PLACEHOLDER.sub(lambda match: _segment(match[1], arguments.get(match[1])), self.path)
        if _climbs(path):
            raise Refused("These arguments would make a path with a dot segment.")
        rest = {name: value for name, value in arguments.items() if name not in self.placeholders}
        if self.method not in ("GET", "DELETE"):
            body = json.dumps(rest, ensure_ascii=False).encode()
            return Request(self.method, path, {"Content-Type": "application/json"}, body)
        pairs = [
            (name, _plain(item))
            for name, value in rest.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        return Request(self.method, f"{path}?{urlencode(pairs, quote_via=quote)}" if pairs else path, {}, None)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _climbs(path: str) -> bool:
    return any(part in (".", "..") for part in re.split(r"[/\\;]", path))


def _segment(name: str, value: Any) -> str:
    # Encoding leaves dots alone, and some servers decode %2F before they route.
    if value is None or value == "" or isinstance(value, dict | list) or _climbs(_plain(value)):
        raise Refused(
            f"{name}: it goes into a URL path, so it must be one non-empty value with no '.' or '..' segment."
        )
    return quote(_plain(value), safe="")
