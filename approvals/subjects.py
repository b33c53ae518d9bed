"""What an approval can be about. An approval knows who may decide and what they were shown; its subject does the rest.

A subject's row has the same id as its approval. `gateway.operations.subject` is the subject for a single tool call.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, ClassVar, NamedTuple
from uuid import UUID

from connectors.models import Webhook
from tenants.actors import Actor

if TYPE_CHECKING:
    from approvals.models import Approval


class Summary(NamedTuple):
    """How lists, notifications and audit events name a request. `target` and `effect` may hold a model's text."""

    requester: str
    # What would run, such as a tool's name.
    name: str
    target: str
    effect: str
    # The page where people decide.
    path: str
    # What the requester asks to do, in our own words, such as "run rollback".
    wish: str


class Subject(ABC):
    # Stored in `Approval.subject_type`.
    name: ClassVar[str]
    # Which webhooks hear of it.
    event: ClassVar[str] = Webhook.Event.APPROVAL

    @abstractmethod
    def summary(self, approval: "Approval") -> Summary:
        """It must not query the database."""

    def ending(self, approval: "Approval") -> str | None:
        """How a request that is no longer open ended, as a status. None while what it allowed is still running."""
        return approval.status

    @abstractmethod
    def recheck(self, key: UUID) -> None:
        """End the request if it is void. This runs before an approval counts, outside any transaction."""

    def preparing(self, key: UUID, actor: Actor) -> AbstractContextManager[None]:
        """Around an approval, outside any transaction, for slow work that granting will need."""
        return nullcontext()

    @abstractmethod
    def acting(self, key: UUID, actor: Actor, attempt: str) -> AbstractContextManager["Approval"]:
        """A transaction with the open approval locked. It raises Refused if there is none, and audits any refusal."""

    @abstractmethod
    def granting(self, approval: "Approval") -> AbstractContextManager[None]:
        """Enough people have agreed. The last decision's event is recorded inside this, in the same transaction."""

    @abstractmethod
    def denied(self, approval: "Approval", *, by: Actor, comment: str) -> None:
        """This runs in the transaction of the decision."""


_subjects: dict[str, Subject] = {}


def register(subject: Subject) -> None:
    _subjects[subject.name] = subject


def named(name: str) -> Subject:
    return _subjects[name]
