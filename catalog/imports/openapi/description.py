"""A description: reading its files as they are needed, and following its references."""

import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from jsonpointer import JsonPointer, JsonPointerException

from catalog.formats import yamltext
from catalog.imports.openapi.files import MAX_BYTES, MAX_FILES, Files
from foundation.problems import Invalid, Refused
from foundation.text.display import sentence, shorten
from foundation.text.jsontext import JSON

MAX_READING_SECONDS = 120
_MAX_VALUES = 4_000_000
_MAX_HOPS = 20


class Unservable(Exception):
    """One operation cannot become a tool. The message says why."""


# What reading a part raises if it does not have the shape that OpenAPI gives it.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


class Description:
    """A reference to another file is rewritten to name it in full, so it means the same wherever it is copied."""

    def __init__(self, files: Files) -> None:
        self._files = files
        # Each file's content, or why it has none. The main file's name is empty.
        self._documents: dict[str, Any] = {}
        self._unreachable: dict[str, str] = {}
        self._bytes = self._values = 0
        self.reading_seconds = 0.0
        try:
            content = files.read(files.main)
        except Refused as refusal:
            raise Refused(sentence(f"The description could not be read: {refusal}")) from None
        root = self._documents[""] = _parse(content, fast=False)
        version = str(root.get("openapi") or root.get("swagger")) if isinstance(root, dict) else ""
        if not version.startswith(("2", "3")):
            raise Refused(
                "This is not an OpenAPI 3 or Swagger 2 description: it has no `openapi` or `swagger` version."
            )
        if not isinstance(root.get("paths"), dict):
            raise Refused("This description has no `paths`, so it offers no operation.")
        self._rewrite(root, "")
        self.root: JSON = root
        self.is_swagger = version.startswith("2")
        try:
            self.paths = self.follow(root["paths"])
        except Unservable as reason:
            raise Refused(f"This description's `paths` cannot be read: {reason}.") from None

    def target_of(self, reference: Any, hops: int = _MAX_HOPS) -> Any:
        if not isinstance(reference, str):
            raise Unservable("it has a reference that is not text")
        if reference in self._unreachable:
            raise Unservable(self._unreachable[reference])
        name, _, pointer = reference.partition("#")
        node = self._document(unquote(name))
        try:
            for step in JsonPointer(unquote(pointer)).parts:
                # A section such as `components` may itself be kept in another file.
                while isinstance(node, dict) and step not in node and "$ref" in node and (hops := hops - 1) > 0:
                    node = self.target_of(node["$ref"], hops // 2)
                node = node[int(step)] if isinstance(node, list) else node[step]
        except (JsonPointerException, LookupError, TypeError, ValueError):
            raise Unservable(f"it refers to {shorten(unquote(reference), 200)}, which is not in that file") from None
        return node

    def resolve(self, node: Any) -> Any:
        """What a reference stands for, with the keys that are written beside it. Anything else is itself."""
        beside: JSON = {}
        for _ in range(_MAX_HOPS):
            if not (isinstance(node, dict) and isinstance(node.get("$ref"), str)):
                return node | beside if beside and isinstance(node, dict) else node
            beside = {key: value for key, value in node.items() if key != "$ref"} | beside
            node = self.target_of(node["$ref"])
        raise Unservable("its references go round in a circle")

    def follow(self, node: Any) -> JSON:
        if not isinstance(found := self.resolve(node), dict):
            raise Unservable("a part of it is not a mapping")
        return found

    def _document(self, name: str) -> Any:
        if name not in self._documents:
            self._documents[name] = self._load(name)
        if isinstance(document := self._documents[name], Refused):
            reason = shorten(str(document).partition("\n")[0].rstrip("."), 200)
            raise Unservable(f"it refers to {shorten(name, 200)}, but {reason}")
        return document

    def _load(self, name: str) -> Any:
        if len(self._documents) >= MAX_FILES or self._bytes > MAX_BYTES:
            raise Refused(
                f"This description has over {MAX_FILES:,} files or {MAX_BYTES // 2**20} MB. Import it in parts."
            )
        if self.reading_seconds > MAX_READING_SECONDS:
            raise Refused(
                f"This description's files take over {MAX_READING_SECONDS} s to read. Import an archive of them."
            )
        began = time.monotonic()
        try:
            content = self._files.read(name)
            self._bytes += len(content)
            document = _parse(content, fast=True)
        except Invalid as error:
            document = Refused(f"that file cannot be read: {error}")
        except Refused as refusal:
            document = refusal
        self._rewrite(document, name)
        self.reading_seconds += time.monotonic() - began
        return document

    def _rewrite(self, document: Any, name: str) -> None:
        waiting = [document]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and isinstance(node.get("$ref"), str):
                node["$ref"] = self._in_full(node["$ref"], name)
            children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
            waiting += [child for child in children if isinstance(child, dict | list)]
            self._values += len(children)
        if self._values > _MAX_VALUES:
            raise Refused("This description is too large, once its aliases are expanded. Import it in parts.")

    def _in_full(self, reference: str, base: str) -> str:
        address, _, pointer = reference.partition("#")
        try:
            name = self._files.locate(address, base or self._files.main) if address else base
        except Refused as refusal:
            # No name that is quoted starts with a space.
            self._unreachable[f" {reference}"] = f"it refers to {shorten(reference, 200)}, but {refusal}"
            return f" {reference}"
        return f"{quote(name) if name != self._files.main else ''}#{pointer}"


def _parse(content: bytes, *, fast: bool) -> Any:
    if len(content) <= yamltext.MAX_BYTES:
        with suppress(ValueError, RecursionError):
            return yamltext.plain(json.loads(content))
    if fast:
        with suppress(Invalid):
            return yamltext.load(content, fast=True)
    return yamltext.load(content)
