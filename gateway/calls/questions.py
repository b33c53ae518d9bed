"""What the requester is asked during a call: missing arguments, a confirmation, or to open a link."""

from contextlib import suppress
from dataclasses import replace

from approvals import decisions
from catalog.compiled.tools import MAX_REASON_LENGTH
from catalog.formats.asking import forms_for
from foundation.problems import Refused
from foundation.text.display import shorten
from foundation.text.jsontext import JSON
from gateway.calls.call import Call, Questions
from gateway.models import Operation
from gateway.operations import actions
from gateway.operations.results import OperationView
from gateway.operations.status import get_status
from gateway.operations.subject import OPERATION
from tenants.actors import Actor, Principal

CONFIRMATION = "confirmation"
LINK = "link"


def confirmation_form(operation: Operation) -> JSON:
    """The field is required and has no default, because some hosts accept an empty form without showing it."""
    assert operation.approval is not None
    then = "It then goes to an approver." if operation.approval.quorum else "It then runs."
    fields: JSON = {"confirm": {"type": "boolean", "title": "Yes, I want this", "description": then}}
    if operation.approval.needs_reason:
        fields["reason"] = {"type": "string", "title": "Reason", "minLength": 1, "maxLength": MAX_REASON_LENGTH}
    target = f" ({operation.target})" if operation.target else ""
    params = {
        "mode": "form",
        "message": shorten(f"Confirm: {operation.effect}{target}", 2000),
        "requestedSchema": {"type": "object", "properties": fields, "required": list(fields)},
    }
    return {CONFIRMATION: {"method": "elicitation/create", "params": params}}


def link_to_page(operation: Operation) -> JSON:
    message = shorten(f"Signalbox needs something from you before this goes on: {operation.effect}", 2000)
    return {LINK: {"method": "elicitation/create", "params": {"mode": "url", "message": message, "url": operation.url}}}


def with_asked_arguments(call: Call, asks: JSON, properties: JSON) -> Call | Questions:
    """The call with what the user filled in. Where they decline or cannot be asked, the arguments stay missing."""
    forms = forms_for(asks, properties, call.arguments) if "form" in call.ask_modes else {}
    if unanswered := {key: form for key, form in forms.items() if key not in call.answers}:
        return Questions(unanswered)
    filled = {
        name: call.answers[key]["content"][name]
        for key, form in forms.items()
        for name in form["params"]["requestedSchema"]["required"]
        if call.answers[key]["action"] == "accept" and name in call.answers[key]["content"]
    }
    return replace(call, arguments=call.arguments | filled) if filled else call


def take_responses(principal: Principal, operation_id: str, responses: JSON) -> OperationView:
    operation = get_status(principal, operation_id).operation
    # A refusal is audited, and the caller learns the rest from the operation's status.
    with suppress(Refused):
        if operation.awaits_requester:
            _take_confirmation(operation, principal.actor, responses)
        elif operation.questions:
            actions.answer(operation.pk, actor=principal.actor, responses=responses)
    return get_status(principal, operation_id)


def _take_confirmation(operation: Operation, actor: Actor, responses: JSON) -> None:
    """Take a host's answer to the confirmation form. Only the explicit field counts, either way.

    A form that comes back declined or empty leaves the request waiting, because some hosts do that without showing it.
    """
    response = responses.get(CONFIRMATION)
    content = response.get("content") if isinstance(response, dict) and response.get("action") == "accept" else None
    if not isinstance(content, dict):
        return
    if content.get("confirm") is True:
        reason = content["reason"] if isinstance(content.get("reason"), str) else ""
        decisions.confirm(OPERATION, operation.pk, actor=actor, reason=reason, via="form")
    elif content.get("confirm") is False:
        actions.cancel(operation.pk, actor=actor)
