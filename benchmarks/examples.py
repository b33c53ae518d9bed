"""The requests that an OpenAPI description gives as examples. It shares no code with the importer that it checks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

ABSENT: Any = object()
METHODS = ("get", "put", "post", "patch", "delete", "head", "options")
_PLAIN = {"string": "x", "integer": 1, "number": 1, "boolean": True}


@dataclass(frozen=True)
class Example:
    source: str
    # False if the description gives no example for it, so that its values are made up from the schemas.
    is_own: bool
    path: str
    # Each parameter as it is described, with its value.
    parameters: list[tuple[dict[str, Any], Any]]
    media_types: list[str]
    body: Any


class _DatesAsText(SafeConstructor):
    pass


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


@cache
def _load(file: Path) -> Any:
    yaml = YAML(typ="safe")
    yaml.Constructor = _DatesAsText
    text = file.read_text() if file.suffix == ".json" else json.dumps(yaml.load(file))

    def with_file(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"$file": file} if isinstance(node.get("$ref"), str) else node

    return json.loads(text, object_hook=with_file)


def _follow(node: Any) -> Any:
    while isinstance(node, dict) and "$file" in node:
        name, _, pointer = node["$ref"].partition("#")
        node = _load((node["$file"].parent / name).resolve() if name else node["$file"])
        for step in unquote(pointer).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    return node


def _given(holder: dict[str, Any]) -> list[Any]:
    named = [_follow(example) for example in _follow(holder.get("examples", {})).values()]
    values = [example["value"] for example in named if "value" in example]
    places = (holder, _follow(holder.get("schema", {})))
    return values or [_follow(place["example"]) for place in places if "example" in place][:1]


def _flat(schema: Any) -> dict[str, Any]:
    """With `allOf` and the first alternative merged in."""
    schema = _follow(schema)
    merged: dict[str, Any] = {"properties": {}, "required": []}
    for part in (
        *map(_flat, [*schema.get("allOf", ()), *(schema.get("oneOf") or schema.get("anyOf") or ())[:1]]),
        schema,
    ):
        required = part["required"] if isinstance(part.get("required"), list) else []
        both = {"properties": merged["properties"] | _follow(part.get("properties", {}))}
        merged |= part | both | {"required": merged["required"] + required}
    return merged


def _made_up(schema: Any, depth: int = 8) -> Any:
    flat = _flat(schema)
    if flat["properties"] or flat.get("type") == "object" or not depth:
        fields = {name: _flat(part) for name, part in flat["properties"].items() if depth}
        writable = [name for name, part in fields.items() if not part.get("readOnly")]
        wanted = [name for name in writable if name in flat["required"] or "example" in fields[name]]
        return {name: _made_up(fields[name], depth - 1) for name in wanted or writable[:1]}
    for value in (*flat.get("enum", ())[:1], flat.get("example"), flat.get("default"), flat.get("minimum")):
        if value is not None:
            return value
    if "items" in flat:
        return [_made_up(flat["items"], depth - 1)]
    return _PLAIN.get(str(flat.get("type")), "x")


def examples_in(file: Path) -> Iterator[Example]:
    """One request for each example of a body, or one for the operation if it has none."""
    root = _load(file.resolve())
    for path, item in root["paths"].items():
        for method in (method for method in METHODS if method in _follow(item)):
            yield from _of_operation(root, path, _follow(item), method)


def _of_operation(root: dict[str, Any], path: str, item: dict[str, Any], method: str) -> Iterator[Example]:
    operation = _follow(item[method])
    listed = map(_follow, [*item.get("parameters", ()), *operation.get("parameters", ())])
    described = {(parameter["in"], parameter["name"]): parameter for parameter in listed}.values()
    content = _follow(operation.get("requestBody", {})).get("content", {})
    for old in (parameter for parameter in described if parameter["in"] == "body"):
        content = dict.fromkeys(operation.get("consumes") or root.get("consumes") or ["application/json"], old)
    parameters = [
        (parameter, _given(parameter)[0] if _given(parameter) else _made_up(parameter.get("schema", parameter)))
        for parameter in described
        if parameter["in"] != "body" and (_given(parameter) or parameter.get("required") or parameter["in"] == "path")
    ]
    media: dict[str, Any] = next(iter(content.values()), {})
    is_own = bool(_given(media)) if content else any(_given(parameter) for parameter, _ in parameters)
    servers = operation.get("servers") or item.get("servers") or root.get("servers") or [{"url": ""}]
    base = (root.get("basePath") or urlsplit(servers[0]["url"]).path).rstrip("/")
    for body in _given(media) or [_made_up(media.get("schema", {})) if content else ABSENT]:
        yield Example(f"{method.upper()} {path}", is_own, base + path, parameters, list(content), body)
