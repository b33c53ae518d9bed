"""Tool results, in words that tell a model what to do next."""

from typing import Any

from approvals.models import Approval
from catalog.formats.schemas import Validator
from catalog.models import OBJECT_VERSION, OPERATION_KEY, OPERATION_STATUS, READ_RESULT
from connectors.base import Outcome, Reply, text_block
from foundation.text.display import sentence, shorten
from foundation.text.jsontext import JSON, canonical
from gateway.models import Operation, Status
from gateway.operations.permissions import who_reconciles
from gateway.operations.status import OperationView

META_KEY = "signalbox/operation"
VERSION_KEY = "signalbox/version"
# Below the smallest limit of the common hosts.
MAX_TEXT = 40_000
PART_LENGTH = MAX_TEXT - 1000
_NOTES = {
    "next_page": "This is not the last page. For the next one, call again with this tool's arguments set to match {}",
    "session": "{}",
    "location": "Location: {}",
    "retry_after": "Retry-After: {}",
}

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


def error_result(text: str) -> JSON:
    return {"content": [text_block(text)], "isError": True}


def as_promised(reply: Reply, output: Validator) -> Reply:
    """A host throws away a success that does not fit the output schema. As a failure, the model still gets the text."""
    if not reply.is_good:
        return reply
    data = _success(reply.content, reply.data, "").get("structuredContent")
    if is_too_long(reply.content):
        reason = "The call worked, but its result is too long to give whole. It follows as text."
    elif data is None or output.faults(data):
        reason = "The result does not fit this tool's output schema."
    elif "session" in reply.notes and not _has_room_for_notes(data, reply.notes, output):
        # A host that shows only the structured content would hide the loss of the session.
        reason = "The call worked, but read the note after its result."
    else:
        return reply
    return Reply(Outcome.FAILED, reason, reply.content, notes=reply.notes)


def _has_room_for_notes(data: JSON, notes: dict[str, str], output: Validator | None) -> bool:
    return output is None or not output.faults(data | {"_notes": notes})


def result_of_read(reply: Reply, result_id: str, output: Validator | None = None) -> JSON:
    """`result_id` is for reading on, if the result is cut. `output` checks the tool's output schema."""
    if not reply.is_good:
        content = [text_block(reply.reason), *_fit(reply.content, result_id)]
        return _with_notes({"content": content, "isError": True}, reply.notes)
    result = _with_notes(_success(reply.content, reply.data, result_id), reply.notes, output)
    if reply.outcome == Outcome.ACCEPTED:
        result["content"].append(text_block(reply.reason))
    return _with_version(result, reply.version, is_shown=reply.shows_version)


def _with_notes(result: JSON, notes: dict[str, str], output: Validator | None = None) -> JSON:
    for key, value in notes.items():
        result["content"].append(text_block(_NOTES[key].format(value)))
    # Some hosts show a model only the structured content.
    if notes and "structuredContent" in result and _has_room_for_notes(result["structuredContent"], notes, output):
        result["structuredContent"] = result["structuredContent"] | {"_notes": notes}
    return result


def _with_version(result: JSON, version: str, *, is_shown: bool) -> JSON:
    if version:
        result["content"].append(text_block(f"To change this object, give {OBJECT_VERSION}: {canonical(version)}"))
        result["_meta"] = {VERSION_KEY: version}
        # Some hosts show a model only the structured content, so a version that is not in it yet must go there.
        if "structuredContent" in result and not is_shown:
            result["structuredContent"] = {OBJECT_VERSION: version} | result["structuredContent"]
    return result


def operation_result(view: OperationView) -> JSON:
    operation = view.operation
    stored = (operation.result or {}) if view.may_see_result else {}
    words, key, notes = text_block(describe(view)), str(operation.pk), stored.get("notes", {})
    if operation.is_plan and operation.status == Status.SUCCEEDED:
        result = _success([words], {"steps": _step_statuses(view)}, key)
    elif operation.status == Status.SUCCEEDED:
        result = _with_notes(_success(stored.get("content", []), stored.get("data"), key), notes)
        result = _with_version(result, "" if operation.is_write else stored.get("version", ""), is_shown=False)
        result["content"].append(words)
    else:
        # No structuredContent: some hosts would show it instead of the text, and so hide the status and the link.
        result = {
            "content": [words, *_fit(stored.get("content", []), key)],
            "isError": operation.status != Status.ACCEPTED,
        }
        result = _with_notes(result, notes)
    return result | {"_meta": result.get("_meta", {}) | operation_meta(view)}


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
    who = approval.verdict.in_words
    verb = "approve" if len(approval.needs) > 1 or approval.quorum > 1 else "approves"
    waiting = f"It has not run. It runs by itself if {who} {verb} {until} at {operation.url}"
    groups = approval.verdict.glass_groups
    glass = f"\nIn an emergency, a user in the group {' and '.join(groups)} can break the glass on that page."
    return waiting + glass * bool(groups)


def _success(content: list[JSON], data: Any, result_id: str) -> JSON:
    result = {"content": _fit(content, result_id), "isError": False}
    if data is not None and not is_too_long(content):
        result["structuredContent"] = data if isinstance(data, dict) else {"result": data}
    return result


def is_too_long(content: list[JSON]) -> bool:
    return sum(len(block.get("text", "")) for block in content) > MAX_TEXT


def text_of(content: list[JSON]) -> str:
    return "\n".join(block["text"] for block in content if "text" in block)


def _fit(content: list[JSON], result_id: str) -> list[JSON]:
    if not is_too_long(content):
        return list(content)
    text, media = text_of(content), [block for block in content if "text" not in block]
    return [text_block(text[:PART_LENGTH]), *media, text_block(cut_note(result_id, 0, PART_LENGTH, len(text)))]


def cut_note(result_id: str, start: int, end: int, length: int) -> str:
    return (
        f"[Cut: the result has {length:,} characters, and these are {start:,} to {end:,}. For the next part, call "
        f'{READ_RESULT} with id "{result_id}" and offset {end}. Or ask for less.]'
    )
