"""Which of a host's responses count as answers to a tool's questions."""

from typing import Any

from mcp_types import CreateMessageResultWithTools, ListRootsResult
from pydantic import BaseModel, ValidationError

from catalog.formats.schemas import Validator, check_schema
from foundation.problems import Invalid
from foundation.text.jsontext import JSON

_RESULTS: dict[str, type[BaseModel]] = {
    "sampling/createMessage": CreateMessageResultWithTools,
    "roots/list": ListRootsResult,
}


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
        content = response.get("content") or {}
        return isinstance(content, dict) and not faults_in(content, schema)
    return response.get("action") in ("accept", "decline", "cancel")


def faults_in(content: JSON, schema: JSON) -> list[str]:
    """Of the answers to a form."""
    try:
        check_schema(schema)
    except Invalid:
        # It may come from an upstream server, which then checks the answer itself.
        return []
    return Validator(schema).faults(content)
