"""An operation's page: where approvers decide, requesters confirm or cancel, and auditors see its history."""

import json
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from access.people.sessions import signed_in_at
from approvals import decisions, quorum
from approvals.models import Approval
from audit.models import Event
from audit.receipts import issue_receipt
from catalog.models import Version
from console.downloads import attachment
from console.pages.questions import question_forms
from console.tenancy import ConsoleRequest
from foundation.problems import Refused
from gateway.models import Operation, Status
from gateway.operations import actions, evidence, permissions
from gateway.operations.subject import OPERATION
from tenants.actors import Actor


@never_cache
@require_http_methods(["GET", "POST"])
def page(request: ConsoleRequest, tenant: str, operation_id: UUID) -> HttpResponse:
    operation = get_object_or_404(permissions.visible_to(request.actor), pk=operation_id)
    refusal = None
    if request.method == "POST":
        try:
            messages.success(request, _act(request, operation))
            return redirect(request.path)
        except Refused as error:
            refusal = error
    is_current = evidence.end_if_void(operation)
    operation = permissions.visible_to(request.actor).get(pk=operation_id)
    stale_signin = operation.approval and quorum.needs_fresh_signin(operation.approval, signed_in_at(request))
    context = _context(operation, request.actor) | {
        "refusal": refusal,
        "stale_signin": stale_signin,
        "is_current": is_current,
    }
    return render(request, "pages/operation.html", context, status=409 if refusal else 200)


@never_cache
@require_GET
def receipt(request: ConsoleRequest, tenant: str, operation_id: UUID) -> HttpResponse:
    get_object_or_404(permissions.visible_to(request.actor), pk=operation_id)
    if not permissions.sees_everything(request.actor):
        raise PermissionDenied
    try:
        signed = issue_receipt(str(operation_id), by=request.actor.email)
    except Refused as refusal:
        return render(request, "pages/notice.html", {"title": "No receipt", "message": refusal}, status=409)
    return attachment(json.dumps(signed, indent=2), f"receipt-{operation_id}.json", "application/json")


def _act(request: ConsoleRequest, operation: Operation) -> str:
    form, actor = request.POST, request.actor
    match form.get("decision") or form.get("action"):
        case "approve" | "deny" as decision:
            comment, digest = form.get("comment", ""), form.get("digest", "")
            decisions.decide(
                OPERATION,
                operation.pk,
                actor=actor,
                approve=decision == "approve",
                comment=comment,
                digest=digest,
                signed_in_at=signed_in_at(request),
            )
            return "Your approval is recorded." if decision == "approve" else "You denied it. It will not run."
        case "confirm":
            decisions.confirm(OPERATION, operation.pk, actor=actor, reason=form.get("reason", ""), via="web")
            return "Your confirmation is recorded."
        case "cancel":
            actions.cancel(operation.pk, actor=actor)
            return "Cancelled. It will not run."
        case "answer":
            forms = question_forms(operation.questions, form)
            responses = {question.key: question.response() for question in forms if question.is_valid()}
            if not actions.answer(operation.pk, actor=actor, responses=responses):
                raise Refused("That answer does not fit the question, or the question is no longer open.")
            return "Your answer is recorded."
        case "happened" | "did_not_happen" as finding:
            actions.reconcile(operation.pk, actor=actor, happened=finding == "happened", reason=form.get("reason", ""))
            return "The outcome is recorded."
    raise Refused("Choose one of the buttons.")


def _context(operation: Operation, actor: Actor) -> dict[str, Any]:
    is_requester, approval = operation.actor_id == actor.user_id, operation.approval
    reviews = permissions.sees_everything(actor)
    fixed = approval.request.get("fixed", {}) if approval and permissions.sees_context(operation, actor) else {}
    obstacle = permissions.why_not_reconcile(operation, actor)
    context = {
        "operation": operation,
        "approval": approval,
        "arguments": [
            *operation.masked_arguments.items(),
            *((f"{name} (set by Signalbox)", value) for name, value in fixed.items()),
        ],
        "is_requester": is_requester,
        "result": permissions.sees_result(operation, actor) and operation.result,
        "can_cancel": is_requester and operation.can_be_cancelled,
        "evidence": None if obstacle else evidence.evidence_for(operation, actor),
        "why_not_reconcile": obstacle if operation.status == Status.UNKNOWN else None,
        "questions": question_forms(operation.questions) if is_requester else [],
        "timeline": Event.objects.filter(operation=str(operation.pk)).order_by("seq")[:200] if reviews else [],
        "has_receipt": reviews and not (operation.is_open or operation.purged),
        "next_to_decide": quorum.open_to(actor).exclude(pk=operation.pk).first(),
        "is_moving": operation.is_open and not operation.questions and not (approval and approval.status == "pending"),
    }
    return context | (_approval_context(operation, approval, actor) if approval else {})


def _approval_context(operation: Operation, approval: Approval, actor: Actor) -> dict[str, Any]:
    is_waiting = operation.status == Status.PENDING and approval.status == Approval.Status.PENDING
    obstacle = quorum.why_not_now(approval, actor)
    linked = approval.request["runbook"]
    privileged = permissions.sees_context(operation, actor)
    runbook = linked and Version.objects.filter(kind="runbook", key=linked["uri"], number=linked["version"]).first()
    return {
        "shown": approval.shown,
        "privileged": privileged,
        "runbook": runbook.document if runbook and privileged else None,
        "decisions": approval.decisions.select_related("user"),
        "is_waiting": is_waiting,
        "is_overdue": is_waiting and approval.expires_at <= timezone.now(),
        "can_decide": is_waiting and not obstacle,
        "obstacle": obstacle if is_waiting else None,
    }
