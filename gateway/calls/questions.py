"""What the requester is asked, and which of their answers count."""

from dataclasses import replace
from typing import Any

from mcp_types import CreateMessageResultWithTools, ListRootsResult
from pydantic import BaseModel, ValidationError

from catalog.compiled.tools import MAX_REASON_LENGTH
from catalog.formats.asking import forms_for
from catalog.formats.schemas import Validator, check_schema
from foundation.problems import Invalid
from foundation.text.display import shorten
from foundation.text.jsontext import JSON
from gateway.calls.call import Call, Questions
from gateway.models import Operation

CONFIRMATION = "confirmation"
LINK = "link"
_RESULTS: dict[str, type[BaseModel]] = {
    "sampling/createMessage": CreateMessageResultWithTools,
    "roots/list": ListRootsResult,
}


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


def usable_answers(questions: JSON, responses: JSON) -> JSON:
    """The responses that answer an open question in the shape it asked for. The rest are ignored."""
    return {key: responses[key] for key in questions if _fits(questions[key], responses.get(key))}


def _fits(question: JSON, response: Any) -> bool:
    if not isinstance(response, dict):
        return False
    if result := _RESULTS.get(question["method"]):
        try:
            return bool(result.model_validate(response))
        except ValidationError:
            return False
    if response.get("action") == "accept" and (schema := question["params"].get("requestedSchema")):
        try:
            # It may come from an upstream server, which then checks the answer itself.
            check_schema(schema)
        except Invalid:
            return isinstance(response.get("content"), dict)
        return not Validator(schema).faults(response.get("content") or {})
    return response.get("action") in ("accept", "decline", "cancel")
