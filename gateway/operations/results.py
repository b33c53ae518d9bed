"""An operation as a tool result, in words that tell a model what to do next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from approvals.models import Approval
from catalog.models import OPERATION_KEY, OPERATION_STATUS
from connectors.base import Reply, parsed, text_block
from foundation.text.display import sentence, shorten
from foundation.text.jsontext import JSON, encode, inexact_place
from gateway.models import Operation, Status
from gateway.upstream.results import fitted, is_too_long, success, text_of, with_notes, with_version

META_KEY = "signalbox/operation"
# So short a result is quicker to store twice than to compare.
_SHORT = 1000
_ASK_AGAIN = f"If the user still wants it, call again with a new {OPERATION_KEY}."
_ADVICE: dict[str, str] = {
    Status.FAILED: f"It had no effect. Correct the cause, then call again with a new {OPERATION_KEY}.",
    Status.STALE: f"It did not run. Read the current state first. {_ASK_AGAIN}",
    Status.EXPIRED: f"It did not run. {_ASK_AGAIN}",
    Status.CANCELLED: "It did not run.",
    Status.SKIPPED: "It did not run.",
    Status.DENIED: "It did not run. Tell the user, and do not try to get the same effect another way.",
    Status.UNKNOWN: (
        f"It may or may not have taken effect. Do not repeat it with a new {OPERATION_KEY}. Tell the user: {{who}} "
        "must check the service and record the outcome."
    ),
    Status.ACCEPTED: "Signalbox does not follow it further. Read the object to see how it ends, and do not repeat it.",
}
_AFTER_A_FAILED_PLAN = (
    f"Read the current state first. If the user still wants the rest, submit those steps with a new {OPERATION_KEY}."
)
_AFTER_AN_ERROR = (
    "An error does not show that nothing was done, so it may or may not have taken effect. Do not repeat the same "
    f"call. If the service's words show a mistake in the arguments, correct them and call with a new "
    f"{OPERATION_KEY}. Otherwise tell the user: {{who}} must check the service and record the outcome."
)


@dataclass(frozen=True)
class OperationView:
    operation: Operation
    replayed: bool = False
    # False once the caller has lost the tool. They still learn the status, but see nothing that the tool returned.
    may_see_result: bool = True
    # The call had a key of its own, but is the same as this one, whose outcome is unknown.
    under_new_key: bool = False
    # For a plan.
    steps: Sequence[Operation] = ()


def as_stored(reply: Reply) -> JSON:
    """Its data is kept only if a host would get that, and its text does not already say the same."""
    stored = {"content": reply.content, "data": None, "version": reply.version, "notes": reply.notes}
    # The text has the digits that storing the data would round.
    if is_too_long(reply.content) or reply.data is None or inexact_place(reply.data) is not None:
        return stored
    with suppress(UnicodeEncodeError):
        if len(text := reply.text) > _SHORT and encode(parsed(text)) == encode(reply.data):
            return stored | {"data_is_text": True}
    return stored | {"data": reply.data}


def _data_in(stored: JSON) -> Any:
    return parsed(text_of(stored["content"])) if stored.get("data_is_text") else stored.get("data")


def operation_result(view: OperationView) -> JSON:
    result = answer_for(view)
    return result | {"_meta": result.get("_meta", {}) | operation_meta(view)}


def answer_for(view: OperationView) -> JSON:
    """The result without the operation's metadata."""
    operation = view.operation
    stored = (operation.result or {}) if view.may_see_result else {}
    words, key, notes = text_block(describe(view)), str(operation.pk), stored.get("notes", {})
    if operation.is_plan and operation.status == Status.SUCCEEDED:
        result = success([words], {"steps": _step_statuses(view)}, key)
    elif operation.status == Status.SUCCEEDED:
        result = with_notes(success(stored.get("content", []), _data_in(stored), key), notes)
        result = with_version(result, "" if operation.is_write else stored.get("version", ""), is_shown=False)
        result["content"].append(words)
    else:
        # No structuredContent: some hosts would show it instead of the text, and so hide the status and the link.
        result = {
            "content": [words, *fitted(stored.get("content", []), key)],
            "isError": operation.status != Status.ACCEPTED,
        }
        result = with_notes(result, notes)
    return result


def operation_meta(view: OperationView) -> JSON:
    operation = view.operation
    return {
        META_KEY: {
            "id": str(operation.pk),
            "status": str(operation.status),
            "replayed": view.replayed,
            "approval_url": operation.url if operation.approval_id else None,
            **({"steps": _step_statuses(view)} if operation.is_plan else {}),
        }
    }


def _step_statuses(view: OperationView) -> list[JSON]:
    return [{"id": str(step.pk), "tool": step.tool, "status": str(step.status)} for step in view.steps]


def _steps_in_words(view: OperationView) -> str:
    lines = [f"\nIts steps. For a step's own result, call {OPERATION_STATUS} with its id."]
    for step in view.steps:
        more = what_it_waits_for(step) if step.status == Status.RUNNING else shorten(step.detail, 200)
        lines.append(f"{step.step}. {step.tool} (id {step.pk}): {step.status}. {more}".strip())
    return "\n".join(lines)


def describe(view: OperationView) -> str:
    operation = view.operation
    parts = [f"Operation {operation.pk}: {operation.status}."]
    if view.under_new_key:
        parts.append("You made this same call before, so this is the earlier call; nothing new was sent.")
    elif view.replayed:
        parts.append(f"This {OPERATION_KEY} was used before, so this is the earlier call; nothing new was done.")
    if operation.is_open:
        parts.append(what_it_waits_for(operation) + "\n")
        parts.append(
            f'For the outcome, call {OPERATION_STATUS} with id "{operation.pk}". Do not ask again with a new key.'
        )
    else:
        is_error = operation.status == Status.UNKNOWN and operation.reported_error
        advice = _AFTER_AN_ERROR if is_error else _ADVICE.get(operation.status, "")
        advice = _AFTER_A_FAILED_PLAN if operation.is_plan and operation.status == Status.FAILED else advice
        parts += [
            sentence(operation.detail),
            advice.format(who=who_reconciles(operation)) if operation.is_write else "",
        ]
    if not view.may_see_result:
        parts.append("You may no longer use this tool, so its result is withheld.")
    return " ".join(filter(None, parts)).replace("\n ", "\n") + (_steps_in_words(view) if view.steps else "")


def what_it_waits_for(operation: Operation) -> str:
    approval = operation.approval
    if links := [asked["params"]["url"] for asked in operation.questions.values() if "url" in asked["params"]]:
        return f"It has not run. The user must open {' and '.join(links)} and then say so at {operation.url}"
    if operation.questions:
        return f"It has a question for the user, who can answer at {operation.url}"
    if operation.status == Status.PLANNED:
        return f"It has not run. It is step {operation.step} of the plan {operation.plan_id}."
    if operation.job:
        return "The service has accepted it and is working on it. Signalbox follows its job to the end."
    if operation.status == Status.RUNNING and operation.postponements and not operation.sent_at:
        return f"It has had no effect yet, and will be tried again. {operation.detail}"
    if operation.status == Status.RUNNING or approval is None:
        return f"It is running: {operation.progress}." if operation.progress else "It is running."
    if approval.status != Approval.Status.PENDING:
        return "It is approved or confirmed, and is about to run."
    until = f"by {approval.expires_at:%Y-%m-%d %H:%M} UTC"
    if approval.awaits_requester:
        step = "give a reason" if approval.quorum and approval.needs_reason else "confirm it"
        then = f"\nIt then needs {approval.verdict.in_words}." if approval.quorum else ""
        return f"It has not run. If the user wants it, they must {step} {until} at {operation.url}{then}"
    if operation.progress:
        return (
            f"It has not run, and cannot be approved now. {operation.progress} Tell the user. It is at {operation.url}"
        )
    who = approval.verdict.in_words
    verb = "approve" if len(approval.needs) > 1 or approval.quorum > 1 else "approves"
    waiting = f"It has not run. It runs by itself if {who} {verb} {until} at {operation.url}"
    groups = approval.verdict.glass_groups
    glass = f"\nIn an emergency, a user in the group {' and '.join(groups)} can break the glass on that page."
    return waiting + glass * bool(groups)


def who_reconciles(operation: Operation) -> str:
    """Approvers see only what was theirs to decide."""
    return "an admin or approver" if operation.covering_approval and operation.covering_approval.quorum else "an admin"
