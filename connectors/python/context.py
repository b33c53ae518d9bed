"""What a Python tool is handed, and what it may raise."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from connectors.base import Invocation, Progress
from foundation.text.jsontext import JSON

Form = TypeVar("Form", bound=BaseModel)


class ToolError(Exception):
    """The tool did nothing. The message goes to the model, so say how to correct the call."""


class Stale(ToolError):
    """The object no longer has the version that the call was made for."""


class InputNeeded(BaseException):
    """Unwinds a tool that asked something. It is no Exception, so that a tool's own handlers let it through."""

    def __init__(self, questions: JSON) -> None:
        self.questions = questions


class Context:
    """The call in progress. Annotate a parameter with this class to receive it."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    @property
    def tenant(self) -> str:
        """The tenant's slug."""
        return self._invocation.actor.tenant

    @property
    def actor(self) -> str:
        """The caller's email address."""
        return self._invocation.actor.email

    @property
    def groups(self) -> frozenset[str]:
        return self._invocation.actor.groups

    @property
    def operation_id(self) -> str:
        """For a write, an id that no other write has. Pass it on as an idempotency key."""
        return self._invocation.idempotency_key

    @property
    def version(self) -> str | int | None:
        """For a write with a `version`, the object's version as it was checked just before this call."""
        return self._invocation.version

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self._invocation.report(Progress(done, total, message))

    def ask(self, key: str, message: str, form: type[Form]) -> Form | None:
        """Ask the caller to fill in a form. Returns None if they decline.

        The function stops here, and runs again from its first line once there is an answer, perhaps in another
        process. So ask first and act afterwards. Hosts may fill in forms unseen: an answer is never an approval.
        """
        params = {"mode": "form", "message": message, "requestedSchema": form.model_json_schema()}
        answer = self.request({key: {"method": "elicitation/create", "params": params}})[key]
        if answer.get("action") != "accept":
            return None
        try:
            return form.model_validate(answer.get("content") or {})
        except ValidationError:
            raise ToolError(f"The answer to {key!r} does not fit the form.") from None

    def request(self, requests: JSON) -> JSON:
        """Make several MCP input requests at once, by key, and return the host's results. It stops as `ask` does."""
        for request in requests.values():
            feature = request["method"].partition("/")[0]
            if feature != "elicitation" and feature not in self._invocation.relays:
                raise ToolError(f"This tool needs {feature}, which an admin has not turned on for it.")
        answers = self._invocation.answers
        if unanswered := {key: {"params": {}} | request for key, request in requests.items() if key not in answers}:
            raise InputNeeded(unanswered)
        return {key: answers[key] for key in requests}

    def can_request(self, feature: str) -> bool:
        """Whether `elicitation`, `roots` or `sampling` can reach the caller."""
        return "form" in self._invocation.ask_modes if feature == "elicitation" else self._invocation.can_relay(feature)

    def log(self, level: str, data: Any) -> None:
        """Send the host a log message, if an admin turned that on and the host wants this level."""
        if "logging" in self._invocation.relays:
            self._invocation.log(level, data)
