"""The building blocks of documents: what a bundle, a form or an API call says about one item."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from django.core.exceptions import ValidationError as DjangoValidationError
from django.core.validators import validate_email
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails
from yarl import URL

from foundation.problems import Invalid, Problem
from foundation.text.durations import parse_duration
from foundation.text.jsontext import JSON

REQUIRED = "this is required"


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}
        return data

    @classmethod
    def parse(cls, document: Any) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise Invalid([Problem(fault["loc"], _reword(fault)) for fault in error.errors()]) from None

    def document(self) -> JSON:
        return self.model_dump(exclude_defaults=True, by_alias=True)


def _reword(fault: ErrorDetails) -> str:
    match fault["type"]:
        case "missing":
            return REQUIRED
        case "extra_forbidden":
            return "this key is not known here; check its spelling and indentation"
        case "string_type" if isinstance(fault["input"], int | float):
            return "this must be text; put it in quotes, and give a duration its unit"
        case "model_type" | "dict_type":
            return "this must be a mapping of keys to values"
        case "list_type":
            return "this must be a list, as in [one, two]"
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "this should")


@contextmanager
def place(*steps: str | int) -> Iterator[None]:
    """Report the block's Invalid or ValueError at this place in the document."""
    try:
        yield
    except Invalid as error:
        raise Invalid([Problem((*steps, *p.place), p.message) for p in error.problems]) from None
    except ValueError as error:
        raise Invalid.at(*steps, message=str(error)) from None


def shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def duration(shortest: str, longest: str, *, or_empty: bool = False) -> AfterValidator:
    def check(text: str) -> str:
        if or_empty and not text:
            return text
        if not parse_duration(shortest) <= parse_duration(text) <= parse_duration(longest):
            raise ValueError(f"this must be between {shortest} and {longest}")
        return text

    return AfterValidator(check)


def _storable(text: str) -> str:
    if re.search("[\x00\ud800-\udfff]", text):
        raise ValueError("this has a NUL or a broken Unicode character")
    return text


def _email(text: str) -> str:
    try:
        validate_email(text.strip())
    except DjangoValidationError:
        raise ValueError("this is not an email address") from None
    return text.strip().lower()


def _web_url(text: str) -> str:
    url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.host or url.fragment:
        raise ValueError("write a full http:// or https:// URL")
    if url.user or url.password:
        raise ValueError("a URL cannot hold a credential; give it under auth")
    return str(url)


Name = Annotated[
    str, shaped(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", "use up to 64 letters, digits, underscores, dots and hyphens")
]
Line = Annotated[str, Field(max_length=200), AfterValidator(_storable)]
Paragraph = Annotated[str, Field(max_length=10_000), AfterValidator(_storable)]
Text = Annotated[str, Field(max_length=1_000_000), AfterValidator(_storable)]
Email = Annotated[str, Field(max_length=254), AfterValidator(_email)]
WebUrl = Annotated[str, Field(max_length=2000), AfterValidator(_web_url)]
Uri = Annotated[
    str, Field(max_length=255), shaped(r"[a-zA-Z][a-zA-Z0-9+.-]*:[!-~]+", "write a URI, as in runbook://name")
]
# The deprecated client features that a source may be allowed to use.
Relay = list[Literal["logging", "roots", "sampling"]]
Suggestions = dict[Line, Annotated[list[Line], Field(max_length=1000)]]
