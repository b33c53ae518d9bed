"""An import's steps while an admin looks at them. Their documents stay packed until one is shown or applied."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from typing import Any

from catalog.compiled.rows import Schemas
from catalog.imports.plans import Step
from foundation.text.jsontext import JSON

_DOCUMENTS = ("before", "after", "offered")
_SCHEMAS = ("input_schema", "output_schema")
_PACKED = "packed"
# What a list of steps shows, and what decides their order.
_OUTLINE = ("kind", "description", "annotations", "version")


def packed(steps: Iterable[Step]) -> list[JSON]:
    return list(map(_packed, steps))


def _packed(step: Step) -> JSON:
    documents = json.dumps({name: _with_schemas(getattr(step, name), json.dumps) for name in _DOCUMENTS})
    after = step.after and {key: step.after[key] for key in _OUTLINE if key in step.after}
    archive = b64encode(zlib.compress(documents.encode(), 1)).decode()
    return vars(step) | {"before": None, "after": after, "offered": None, _PACKED: archive}


def _with_schemas(document: JSON | None, convert: Callable[[Any], Any]) -> JSON | None:
    return document and document | {key: convert(document[key]) for key in _SCHEMAS if key in document}


def outline(stored: JSON) -> Step:
    """For showing and sorting. It must not be applied."""
    return Step(**{key: value for key, value in stored.items() if key != _PACKED})


def whole(stored: JSON, schemas: Schemas | None = None) -> Step:
    """Steps that are unpacked with the same `schemas` share what they have in common."""
    # An earlier release packed nothing.
    documents = json.loads(zlib.decompress(b64decode(stored[_PACKED]))) if _PACKED in stored else {}
    parse = (schemas or Schemas()).parse
    return outline(stored | {name: _with_schemas(document, parse) for name, document in documents.items()})
