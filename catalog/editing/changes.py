"""What an edit did to one item."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from foundation.text.jsontext import JSON


@dataclass(frozen=True)
class Change:
    kind: str
    key: str
    version: int
    before: JSON | None
    after: JSON | None
    new_secret: bool = False
    # The secret is a part of the request other than the credential, such as a header's value.
    alters_request: bool = False

    @property
    def action(self) -> str:
        return "deleted" if self.after is None else "created" if self.before is None else "updated"

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.key}"


def net(changes: Iterable[Change]) -> list[Change]:
    """One for each item, from its first state to its last. Its `version` is that of its first change."""
    merged: dict[tuple[str, str], Change] = {}
    for change in changes:
        first = merged.get((change.kind, change.key), change)
        merged[change.kind, change.key] = replace(
            first,
            after=change.after,
            new_secret=first.new_secret or change.new_secret,
            alters_request=first.alters_request or change.alters_request,
        )
    return list(merged.values())
