"""Refusals that are meant for the person who asked."""

from dataclasses import dataclass

FieldPath = tuple[str | int, ...]


class Refused(Exception):
    """The request cannot be met. The message says why, and is safe to show to whoever made it."""


@dataclass(frozen=True)
class Problem:
    place: FieldPath
    message: str
    line: int | None = None

    def __str__(self) -> str:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place).lstrip(".")
        return ": ".join(part for part in (self.line and f"line {self.line}", path, self.message) if part)


class Invalid(Refused):
    """A document has mistakes, each with its place."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems

    @classmethod
    def at(cls, *place: str | int, message: str) -> "Invalid":
        return cls([Problem(place, message)])


class NotFound(Refused):
    """It does not exist, or it is not for this caller. The two look the same."""
