"""Choosing which of a request body's media types a tool sends."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from foundation.text.jsontext import JSON

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
# In order of preference.
_ENCODINGS = {
    "json": r"application/([\w.-]+\+)?json|(\*|application)/\*",
    "form": r"application/x-www-form-urlencoded",
    "multipart": r"multipart/form-data",
    "text": r"text/[\w.+-]+",
}
JSON_PATCH_SCHEMA = {
    "type": "array",
    "description": 'A JSON Patch, such as [{"op": "replace", "path": "/name", "value": "new"}].',
    "items": {"type": "object", "required": ["op", "path"]},
}
MERGE_PATCH_ADVICE = (
    "A JSON merge patch: give only the fields to change. null removes a field, and a list is replaced whole."
)


class Body(NamedTuple):
    encoding: str
    media_type: str
    media: JSON

    @property
    def essence(self) -> str:
        return self.media_type.partition(";")[0].strip().lower()

    @property
    def content_type(self) -> str | None:
        """None if it is the encoding's usual one."""
        is_usual = self.media_type in (_ENCODINGS["form"], "application/json") or "*" in self.media_type
        return None if is_usual or self.encoding == "multipart" else self.media_type


def choose(content: JSON, is_list: Callable[[JSON], bool]) -> Body | None:
    """A JSON Patch is a list, and other patches are objects. Descriptions often give one schema for all of them."""
    for encoding, pattern in _ENCODINGS.items():
        offered = [Body(encoding, media_type, media) for media_type, media in content.items()]
        if not (bodies := [body for body in offered if re.fullmatch(pattern, body.essence)]):
            continue
        patches = [body for body in bodies if body.essence.endswith("-patch+json")]
        unfit = [body for body in patches if (body.essence == JSON_PATCH) != is_list(body.media)]
        return next((body for body in bodies if body not in unfit), bodies[0])
    return None


def is_file(schema: Any) -> bool:
    alternatives = [part for part in schema.get("anyOf", ()) if part.get("type") != "null"]
    is_list_of_files = "items" in schema and is_file(schema["items"])
    return (
        schema.get("format") == "binary" or is_list_of_files or bool(alternatives and all(map(is_file, alternatives)))
    )
