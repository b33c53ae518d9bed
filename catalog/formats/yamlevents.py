"""A large YAML file's values, straight from the parser's events. The library's tree takes twenty times the memory."""

from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.nodes import ScalarNode

_SIMPLE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "timestamp")}


class NotSimple(Exception):
    """It has an alias, a tag, a key that is repeated or is not a scalar, or not exactly one document."""


def value_of(stream: Iterable[Any], yaml: YAML) -> Any:
    """`yaml` says what each bare scalar means. Equal texts become one object."""
    bare: dict[str, Any] = {}
    quoted: dict[str, str] = {}
    # The items so far of each collection that is open. A mapping's keys and values take turns.
    items: list[Any] = []
    outer: list[list[Any]] = []
    for event in stream:
        kind = type(event)
        if kind is events.AliasEvent or getattr(event, "ctag", None) is not None:
            raise NotSimple
        if kind is events.ScalarEvent and not event.implicit[0]:
            items.append(quoted.setdefault(event.value, event.value))
        elif kind is events.ScalarEvent:
            if event.value not in bare:
                bare[event.value] = _meaning(event, yaml)
            items.append(bare[event.value])
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            outer.append(items)
            items = []
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            ended, items = items, outer.pop()
            items.append(_mapping(ended) if kind is events.MappingEndEvent else ended)
    if len(items) != 1:
        raise NotSimple
    return items[0]


def _meaning(event: Any, yaml: YAML) -> Any:
    tag = str(yaml.resolver.resolve(ScalarNode, event.value, event.implicit))
    if tag not in _SIMPLE_TAGS:
        raise NotSimple
    node = ScalarNode(tag, event.value, event.start_mark, event.end_mark)
    return yaml.constructor.yaml_constructors[tag](yaml.constructor, node)


def _mapping(items: list[Any]) -> dict[Any, Any]:
    try:
        mapping = dict(zip(items[::2], items[1::2], strict=True))
    except TypeError:
        raise NotSimple from None
    if len(mapping) * 2 != len(items):
        raise NotSimple
    return mapping
