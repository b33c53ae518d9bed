"""An approval's steps. The caller holds a transaction, and a lock that makes steps on one approval take turns."""

import secrets
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from approvals import quorum
from approvals.models import Approval, Decision
from approvals.notifications import outbox
from audit import log
from catalog.compiled.tools import MAX_REASON_LENGTH
from catalog.policy.rules import Rule
from foundation.problems import Refused
from foundation.text.display import visible
from foundation.text.jsontext import JSON, digest
from tenants.actors import Actor


def draft(
    *,
    operation: UUID,
    requester: Actor,
    rule: Rule,
    request: JSON,
    object_state: str | None,
    reason: str,
    expires_at: datetime,
) -> Approval:
    """An unsaved approval. Raises Refused if too few people could grant it."""
    # The salt keeps the digest from confirming a guess at the state.
    state = None if object_state is None else {"text": object_state, "salt": secrets.token_hex(16)}
    approval = Approval(
        id=operation,
        requester_id=requester.user_id,
        requester_owner_id=requester.owner_id,
        request=request | {"object_state_digest": state and digest(state)},
        object_state=state,
        approvers=rule.approvers,
        quorum=rule.quorum if rule.then == "approve" else 0,
        reason=_note(reason),
        expires_at=expires_at,
    )
    approval.awaits_requester = not approval.quorum or approval.needs_reason
    if problem := quorum.shortage(approval):
        raise Refused(problem)
    return approval


def submit(approval: Approval) -> None:
    approval.save(force_insert=True)
    _record(approval, "approval.requested", approval.request["actor"], {"shown": approval.shown})
    if not approval.awaits_requester:
        outbox.enqueue(approval)


def confirm(approval: Approval, *, actor: Actor, reason: str, via: str) -> None:
    """Record the requester's own confirmation or reason, from a host's form or from the web page."""
    if actor.user_id != approval.requester_id:
        raise Refused("Only the requester can confirm.")
    is_open = approval.status == Approval.Status.PENDING and timezone.now() < approval.expires_at
    if not (is_open and approval.awaits_requester):
        raise Refused("There is nothing to confirm.")
    if approval.needs_reason:
        approval.reason = _note(reason)
    if approval.needs_reason:
        raise Refused("The rule asks for a reason.")
    approval.awaits_requester = False
    _add(approval, actor, Decision.Kind.CONFIRMED, "", via)
    outbox.enqueue(approval)


def decide(
    approval: Approval, *, actor: Actor, approve: bool, comment: str, digest: str, signed_in_at: datetime | None
) -> None:
    """Record a decision made in a signed-in browser. `digest` names what the page showed."""
    if problem := quorum.why_not_now(approval, actor):
        raise Refused(problem)
    if approve and quorum.needs_fresh_signin(approval, signed_in_at):
        raise Refused("This tenant asks you to confirm who you are before you approve.")
    if digest != approval.digest:
        raise Refused("The page you saw does not match this request. Read it again, then decide.")
    _add(approval, actor, Decision.Kind.APPROVED if approve else Decision.Kind.DENIED, _note(comment), "web")


def spend(approval: Approval) -> bool:
    return bool(Approval.objects.filter(pk=approval.pk, status=Approval.Status.APPROVED).update(status="spent"))


def close(approval_id: UUID, status: str) -> None:
    """End an approval that was not spent."""
    Approval.objects.filter(pk=approval_id, status__in=["pending", "approved"]).update(status=status)


def _add(approval: Approval, actor: Actor, kind: str, comment: str, via: str) -> None:
    Decision.objects.create(
        approval=approval, user_id=actor.user_id, kind=kind, comment=comment, digest=approval.digest
    )
    if kind == Decision.Kind.DENIED:
        approval.status = Approval.Status.DENIED
    elif quorum.is_met(approval):
        approval.status = Approval.Status.APPROVED
    approval.save()
    if kind == Decision.Kind.CONFIRMED:
        _record(approval, "operation.confirmed", actor.email, {"reason": approval.reason, "via": via}, kind)
    else:
        _record(approval, "approval.decided", actor.email, {"comment": comment, "via": via}, kind)


def _note(text: str) -> str:
    if len(text) > MAX_REASON_LENGTH:
        raise Refused(f"Keep it to {MAX_REASON_LENGTH:,} characters.")
    return visible(text.replace("\r\n", "\n").strip(), keep="\n")


def _record(approval: Approval, action: str, actor: str, data: JSON, outcome: str = "") -> None:
    log.record(
        log.Entry(
            action,
            actor=actor,
            subject=approval.request["tool"],
            target=approval.request["target"],
            operation=str(approval.pk),
            outcome=outcome,
            data=data | {"digest": approval.digest},
        )
    )
