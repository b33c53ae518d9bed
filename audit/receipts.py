"""A receipt: one signed file with the history of one operation. It is made from its audit events alone."""

import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.utils import timezone

from audit import chain, keys, log, signatures
from audit.actions import Action, ReceiptPart
from audit.models import Event
from audit.verification import Verification
from foundation.problems import Refused
from foundation.text.jsontext import JSON

_PARTS = {str(action): action.receipt_part for action in Action if action.receipt_part}


def issue_receipt(operation: str, *, by: str) -> JSON:
    """A plan has one receipt, with its steps' events. For a step, that is the one issued."""
    first = Event.objects.filter(operation=operation, action__in=list(_PARTS)).order_by("seq").first()
    operation = ((first and first.data) or {}).get("plan", operation)
    events = _events_of(operation)
    call, own = events[0], [event for event in events if event["operation"] == operation]
    ending = [call, *(event for event in own if _PARTS[event["action"]] is ReceiptPart.ENDING)][-1]
    if ending["outcome"] in ("pending_approval", "running"):
        raise Refused("This operation has no outcome yet, so it has no receipt.")
    receipt = {
        **{name: call[name] for name in ("tenant", "operation", "actor", "client", "target")},
        "tool": call["subject"],
        **{name: call["data"][name] for name in ("tool_version", "effect", "arguments", "rule", "object_version")},
        "shown": _shown(events),
        "decisions": [_decision(event) for event in events if _PARTS[event["action"]] is ReceiptPart.DECISION],
        "outcome": ending["outcome"],
        "detail": ending["data"]["detail"],
        **({"steps": _steps(call, ending)} if _step_ids(call) else {}),
        "issued_at": chain.timestamp(timezone.now()),
        "events": events,
    }
    log.record(log.Entry(Action.RECEIPT_EXPORTED, actor=by, subject=call["subject"], operation=operation))
    return signatures.sign("receipt", receipt, keys.private_key())


def _events_of(operation: str) -> list[JSON]:
    """Taken from a walk along the chain, since a search by itself would not miss an event that was removed."""
    places = list(
        Event.objects.filter(operation=operation, action__in=list(_PARTS)).order_by("seq").values_list("seq", "prev")
    )
    if not places:
        raise Refused(f"There is no operation {operation} in this tenant.")
    verification, last = Verification.begin(), places[-1][0]
    verification.skip_to(*places[0])
    events: list[JSON] = []
    wanted = {operation}
    while not (verification.problem or verification.is_done or (verification.sealed >= last and _is_whole(events))):
        for link in verification.next_page():
            if link.event["operation"] in wanted and link.event["action"] in _PARTS and not verification.problem:
                events.append(json.loads(link.line))
                wanted.update(_step_ids(events[0]) if len(events) == 1 else ())
                last = max(last, link.event["seq"])
    needed = last if _is_whole(events) else max(last, verification.seq)
    if verification.problem or verification.sealed < needed:
        problem = verification.problem or "it does not end at its recorded head"
        raise signatures.NotVerified(f"The stored chain is broken: {problem}. No receipt was signed.")
    if any(event["data"] is None for event in events):
        raise Refused("This operation's events are past the retention period, and their data was purged.")
    if not events or _PARTS[events[0]["action"]] is not ReceiptPart.CALL or events[0]["data"].get("replayed"):
        raise signatures.NotVerified("This operation's first event is not in the chain. No receipt was signed.")
    return [event for event in events if not event["data"].get("replayed")]


def _step_ids(call: JSON) -> list[str]:
    data = call["data"] or {}
    return [step["operation"] for step in data["arguments"]["steps"]] if data.get("is_plan") else []


def _steps(call: JSON, ending: JSON) -> list[JSON]:
    steps = call["data"]["arguments"]["steps"]
    return [step | {"outcome": status} for step, status in zip(steps, ending["data"]["steps"], strict=True)]


def _is_whole(events: list[JSON]) -> bool:
    """Whether no later event can belong in the receipt. After a lost reply, a late one or a person's finding can."""
    outcomes = {event["outcome"] for event in events if event["operation"] == events[0]["operation"]}
    if "broke_glass" in outcomes and "reviewed" not in outcomes:
        return False
    was_resent = any((event["data"] or {}).get("attempt", 1) > 1 for event in events)
    return bool(
        outcomes - {"pending_approval", "running", "approved", "confirmed", "broke_glass", "reviewed", ""}
    ) and not ("unknown" in outcomes or was_resent)


def read_statement(file: bytes) -> JSON:
    try:
        return dict(json.loads(file))
    except (ValueError, TypeError, RecursionError):
        raise signatures.NotVerified("this is not one JSON object") from None


def signed_places(statement: JSON, key: Ed25519PublicKey) -> list[tuple[int, str]]:
    """The number and hash of each event that a genuine receipt or checkpoint vouches for."""
    is_receipt = statement.get("type") == "receipt"
    signatures.check("receipt" if is_receipt else "checkpoint", statement, key)
    return [(place["seq"], place["hash"]) for place in (statement["events"] if is_receipt else [statement])]


def _shown(events: list[JSON]) -> JSON | None:
    """What the deciders saw. Its digest is the one in each decision."""
    shown = None
    for event in events:
        if _PARTS[event["action"]] is ReceiptPart.REQUEST:
            shown = event["data"]["shown"]
        elif event["action"] == Action.OPERATION_CONFIRMED and shown:
            shown = shown | {"reason": event["data"]["reason"]}
        elif "struck" in event["data"] and shown:
            shown = shown | {"struck": event["data"]["struck"]}
    return shown


def _decision(event: JSON) -> JSON:
    data = {name: value for name, value in event["data"].items() if name != "salt"}
    return {"by": event["actor"], "decision": event["outcome"], "at": event["at"], **data}
