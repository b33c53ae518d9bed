"""Opening and ending an approval request. The caller holds a transaction, and the lock on the request's subject."""

import secrets
from contextlib import nullcontext
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from approvals import quorum, signing
from approvals.models import Addressee, Approval
from approvals.notifications import announcements
from approvals.subjects import Subject
from audit import log
from audit.actions import Action
from catalog.compiled.tools import MAX_REASON_LENGTH
from catalog.policy.verdicts import Verdict
from foundation.problems import Refused
from foundation.text.credentials import could_hide_code, mask_credentials
from foundation.text.display import visible
from foundation.text.jsontext import JSON, digest
from tenants.actors import Actor
from tenants.models import Role


def draft(
    subject: Subject,
    key: UUID,
    *,
    requester: Actor,
    verdict: Verdict,
    role: str = Role.APPROVER,
    request: JSON,
    object_state: JSON | None = None,
    reason: str = "",
    expires_at: datetime,
) -> Approval:
    """An unsaved approval. Raises Refused if too few people could grant it."""
    # The salt keeps the digest from confirming a guess at the state.
    state = None if object_state is None else object_state | {"salt": secrets.token_hex(16)}
    approval = quorum.required_by(verdict, requester, role)
    approval.id, approval.subject_type, approval.expires_at = key, subject.name, expires_at
    require_nothing_hidden(request := request | approval.request)
    approval.request = mask_credentials(request) | {"object_state_digest": state and digest(state)}
    approval.request |= {"requires_signatures": True} if approval.quorum and signing.is_required() else {}
    approval.object_state, approval.reason = state, clean_note(reason)
    approval.awaits_requester = not approval.quorum or approval.needs_reason or request.get("confirms", False)
    if problem := quorum.shortage(approval, requester):
        raise Refused(problem)
    approval.keep_in_scope()
    return approval


def require_nothing_hidden(shown: JSON) -> None:
    if could_hide_code(shown):
        raise Refused(
            "A URL in it has a password with quotes, brackets or separators. Masking that could hide a command from "
            "whoever approves. Percent-encode the password, or leave it out."
        )


def submit(approval: Approval) -> None:
    approval.save(force_insert=True)
    record(approval, Action.APPROVAL_REQUESTED, approval.summary.requester, {"shown": approval.shown})
    needs = enumerate(approval.needs)
    Addressee.objects.bulk_create(Addressee(approval=approval, need=index, group=need.group) for index, need in needs)
    if not approval.awaits_requester:
        put_to_approvers(approval)


def put_to_approvers(approval: Approval) -> None:
    """Tell them, and start the time after which it escalates."""
    Addressee.objects.bulk_create(
        Addressee(approval=approval, need=index, group=need.escalate.to, due_at=timezone.now() + need.escalate.delay)
        for index, need in enumerate(approval.needs)
        if need.escalate
    )
    announcements.requested(approval)


def record_decision(
    subject: Subject, approval: Approval, action: Action, actor: Actor, data: JSON, outcome: str
) -> None:
    """If it has granted the request, the subject acts on that."""
    is_granted = approval.status == Approval.Status.APPROVED
    with subject.granting(approval) if is_granted else nullcontext():
        about = {"effect": approval.summary.effect, "requester": approval.summary.requester}
        record(approval, action, actor.email, data | about, outcome)
        if is_granted:
            announcements.ended(approval.pk)


def spend(approval: Approval) -> bool:
    """Use up a granted approval. Only one caller ever gets True."""
    granted = Approval.objects.filter(pk=approval.pk, status=Approval.Status.APPROVED)
    return bool(granted.update(status=Approval.Status.SPENT))


def close(key: UUID, status: str) -> None:
    """End an approval that was not spent."""
    unspent = Approval.objects.filter(pk=key, status__in=[Approval.Status.PENDING, Approval.Status.APPROVED])
    unspent.update(status=status)
    announcements.ended(key)


def clean_note(text: str) -> str:
    """A reason or a comment, as it is stored."""
    if len(text) > MAX_REASON_LENGTH:
        raise Refused(f"Keep it to {MAX_REASON_LENGTH:,} characters.")
    return visible(mask_credentials(text).replace("\r\n", "\n").strip(), keep="\n")


def record_refusal(approval: Approval, actor: Actor, attempt: str, refusal: Refused) -> None:
    data = {"attempt": attempt, "detail": str(refusal)}
    record(approval, Action.OPERATION_ACTION_REFUSED, actor.email, data, "refused")


def record(approval: Approval, action: Action, actor: str, data: JSON, outcome: str = "") -> None:
    summary, data = approval.summary, data | {"digest": approval.digest}
    log.record(
        log.Entry(
            action,
            actor,
            subject=summary.name,
            target=summary.target,
            operation=str(approval.pk),
            outcome=outcome,
            data=data,
        )
    )
