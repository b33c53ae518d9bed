"""A receipt: one signed file that tells the story of one operation, made from its audit events alone."""

import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.utils import timezone

from audit import chain, keys, log, signatures
from audit.models import Event, Head
from foundation.jsontext import JSON
from foundation.problems import Refused

_ENDINGS = ("operation.finished", "operation.reconciled")
_DECISIONS = ("approval.decided", "operation.confirmed")
_STORY = ("tool.called", "approval.requested", "operation.started", "operation.answered", "operation.late_reply")


def issue_receipt(operation: str, *, by: str) -> JSON:
    rows = Event.objects.filter(operation=operation, action__in=_STORY + _DECISIONS + _ENDINGS).order_by("seq")
    if rows and not 1 <= rows[0].seq <= rows[len(rows) - 1].seq <= Head.objects.get().seq:
        raise signatures.NotVerified("One of this operation's events is not in the chain, so no receipt was signed.")
    if any(row.data is None for row in rows):
        raise Refused("This operation's events are past the retention period, and their data was purged.")
    events = [row.as_json() for row in rows if not row.data.get("replayed")]
    if not events:
        raise Refused(f"There is no operation {operation} in this tenant.")
    if any(chain.Link.of(event).flaw for event in events):
        raise signatures.NotVerified("One of this operation's stored events was altered, so no receipt was signed.")
    call = events[0]
    ending = [call, *(event for event in events if event["action"] in _ENDINGS)][-1]
    if ending["outcome"] in ("pending_approval", "running"):
        raise Refused("This operation has no outcome yet, so it has no receipt.")
    receipt = {
        **{name: call[name] for name in ("tenant", "operation", "actor", "client", "target")},
        "tool": call["subject"],
        **{name: call["data"][name] for name in ("tool_version", "effect", "arguments", "rule", "object_version")},
        "shown": _shown(events),
        "decisions": [_decision(event) for event in events if event["action"] in _DECISIONS],
        "outcome": ending["outcome"],
        "detail": ending["data"]["detail"],
        "issued_at": chain.timestamp(timezone.now()),
        "events": events,
    }
    log.record(log.Entry("receipt.exported", actor=by, subject=call["subject"], operation=operation))
    return signatures.sign("receipt", receipt, keys.private_key())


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
        if event["action"] == "approval.requested":
            shown = event["data"]["shown"]
        elif event["action"] == "operation.confirmed" and shown:
            shown = shown | {"reason": event["data"]["reason"]}
    return shown


def _decision(event: JSON) -> JSON:
    data = {name: value for name, value in event["data"].items() if name != "salt"}
    return {"by": event["actor"], "decision": event["outcome"], "at": event["at"], **data}
