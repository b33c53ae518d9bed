"""A receipt: one signed file with the history of one operation. It is made from its audit events alone."""

import json
from collections.abc import Iterable

from django.utils import timezone

from audit import chain, keys, log, passkeys, signatures
from audit.actions import Action, ReceiptPart
from audit.models import Event
from audit.receipt_format import PARTS, step_ids, summary_of
from audit.verification import Verification
from foundation.problems import Refused
from foundation.text.jsontext import JSON

NO_OUTCOME = "This operation has no outcome yet, so it has no receipt."
_LEAST_AT_A_TIME = 100


def issue_receipt(operation: str, *, by: str) -> JSON:
    """A plan has one receipt, with its steps' events. For a step, that is the one issued."""
    first = Event.objects.filter(operation=operation, action__in=list(PARTS)).order_by("seq").first()
    receipt = signed_receipt(events_of(((first and first.data) or {}).get("plan", operation)))
    log.record(log.Entry(Action.RECEIPT_EXPORTED, actor=by, subject=receipt["tool"], operation=receipt["operation"]))
    return receipt


def signed_receipt(events: list[JSON]) -> JSON:
    """From all of an operation's events, once they are verified."""
    if any(event["data"] is None for event in events):
        raise Refused("This operation's events are past the retention period, and their data was purged.")
    if not events or PARTS[events[0]["action"]] is not ReceiptPart.CALL or events[0]["data"].get("replayed"):
        raise signatures.NotVerified("This operation's first event is not in the chain. No receipt was signed.")
    events = [event for event in events if not event["data"].get("replayed")]
    receipt = summary_of(events)
    if receipt["outcome"] in ("pending_approval", "running"):
        raise Refused(NO_OUTCOME)
    receipt |= {"passkeys": enrolments_for(events), "issued_at": chain.timestamp(timezone.now()), "events": events}
    return signatures.sign("receipt", receipt, keys.private_key())


def enrolments_for(events: Iterable[JSON]) -> list[JSON]:
    """Of the passkeys that signed any of these."""
    found = {}
    for event in events:
        if signature := (event["data"] or {}).get("signature"):
            enrolment = passkeys.enrolment_of(event["actor"], signature["credential_id"], before=event["seq"])
            if enrolment is None:
                raise signatures.NotVerified(f"The enrolment of the passkey of {event['actor']} is not in the chain.")
            found[enrolment.seq] = enrolment.as_json()
    return [found[seq] for seq in sorted(found)]


def events_of(operation: str) -> list[JSON]:
    """Taken from a walk along the chain, since a search by itself would not miss an event that was removed."""
    places = list(
        Event.objects.filter(operation=operation, action__in=list(PARTS)).order_by("seq").values_list("seq", "prev")
    )
    if not places:
        raise Refused(f"There is no operation {operation} in this tenant.")
    verification, last = Verification.begin(), places[-1][0]
    verification.skip_to(*places[0])
    events: list[JSON] = []
    wanted = {operation}
    while not (verification.problem or verification.is_done or (verification.sealed >= last and is_whole(events))):
        for link in verification.next_page(max(last - verification.read, _LEAST_AT_A_TIME)):
            if link.event["operation"] in wanted and link.event["action"] in PARTS and not verification.problem:
                events.append(json.loads(link.line))
                wanted.update(step_ids(events[0]) if len(events) == 1 else ())
                last = max(last, link.event["seq"])
    needed = last if is_whole(events) else max(last, verification.seq)
    if verification.problem or verification.sealed < needed:
        problem = verification.problem or "it does not end at its recorded head"
        raise signatures.NotVerified(f"The stored chain is broken: {problem}. No receipt was signed.")
    return events


def is_whole(events: list[JSON]) -> bool:
    """Whether no later event can belong in the receipt. After a lost reply, a late one or a person's finding can."""
    outcomes = {event["outcome"] for event in events if event["operation"] == events[0]["operation"]}
    if "broke_glass" in outcomes and "reviewed" not in outcomes:
        return False
    was_resent = any((event["data"] or {}).get("attempt", 1) > 1 for event in events)
    return bool(
        outcomes - {"pending_approval", "running", "approved", "confirmed", "broke_glass", "reviewed", ""}
    ) and not ("unknown" in outcomes or was_resent)
