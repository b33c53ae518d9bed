"""The `tool` decorator, and the functions that it has registered."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeVar, get_type_hints

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema

from connectors.python.context import Context
from foundation.text.durations import parse_duration
from foundation.text.jsontext import JSON

F = TypeVar("F", bound=Callable[..., Any])

MAX_TIMEOUT = timedelta(hours=24)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class PythonTool:
    name: str
    function: Callable[..., Any]
    kind: str
    atomic: bool
    timeout: float
    parameters: type[BaseModel]
    context_parameter: str | None
    schema: JSON | None

    def is_among(self, granted: list[str]) -> bool:
        """A grant names one function, or a whole app."""
        return self.name in granted or self.name.partition(".")[0] in granted

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def input_schema(self) -> JSON:
        if self.schema:
            return dict(self.schema)
        schema = self.parameters.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        return schema


registry: dict[str, PythonTool] = {}


def tool(
    *, kind: Literal["read", "write"] = "write", atomic: bool = False, timeout: str = "30s", schema: JSON | None = None
) -> Callable[[F], F]:
    """Offer a function as `<app label>.<function name>`. Annotations give its schema, the docstring its description.

    An `atomic` write changes nothing but Signalbox's own database. It commits together with its operation record, so
    it runs exactly once. It must be synchronous and brief, and make no network call. Give `schema` for what
    annotations cannot say; arguments must then fit both.
    """

    def register(function: F) -> F:
        app = apps.get_containing_app_config(function.__module__)
        if app is None:
            raise ImproperlyConfigured(f"{function.__qualname__} is not in an app named in SIGNALBOX_APPS.")
        name = f"{app.label}.{function.__name__}"
        if atomic and (kind != "write" or inspect.iscoroutinefunction(function)):
            raise ImproperlyConfigured(f"{name}: only a synchronous write can be atomic.")
        if parse_duration(timeout) > MAX_TIMEOUT:
            raise ImproperlyConfigured(f"{name}: the timeout can be 24h at most.")
        hints = get_type_hints(function, include_extras=True)
        context = next((parameter for parameter, hint in hints.items() if hint is Context), None)
        fields: dict[str, Any] = {}
        for parameter in inspect.signature(function).parameters.values():
            if parameter.name not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise ImproperlyConfigured(f"{name}: {parameter.name} must be a named parameter with an annotation.")
            if parameter.name != context:
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[parameter.name] = (hints[parameter.name], default)
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        registry[name] = PythonTool(
            name, function, kind, atomic, parse_duration(timeout).total_seconds(), model, context, schema
        )
        return function

    return register
