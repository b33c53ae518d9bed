"""Multi round-trip requests: what the client is asked, and the state that ties its retry to the first round."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from mcp_types.jsonrpc import INVALID_PARAMS

from audit.actions import Action
from foundation.problems import Refused
from foundation.text.jsontext import JSON, normalized
from gateway.calls import outcomes
from gateway.calls.call import Call, Questions
from gateway.calls.outcomes import CallOutcome
from gateway.operations.answers import usable_answers
from mcp_endpoint import sealing
from mcp_endpoint.protocol import Request, RpcError

T = TypeVar("T")

LIFETIME = timedelta(minutes=15)


def _purpose(request: Request) -> Any:
    params = request.params
    return [request.method, params.get("name"), params.get("uri"), normalized(params.get("arguments") or {})]


def ask(request: Request, questions: JSON, state: JSON) -> JSON:
    sealed = sealing.seal(state, request.principal, _purpose(request), LIFETIME)
    return {"resultType": "input_required", "inputRequests": questions, "requestState": sealed}


async def earlier_state(request: Request, name: str) -> JSON:
    """What we sealed in the round before. Empty in a first round."""
    token = request.params.get("requestState")
    if token is None:
        return {}
    state = sealing.unseal(token, request.principal, _purpose(request)) if isinstance(token, str) else None
    if state is None:
        await outcomes.audit(request.call(name), CallOutcome("refused", None, action=Action.REQUEST_STATE_REFUSED))
        raise RpcError(INVALID_PARAMS, "The requestState is not valid for this request, or has expired. Start again.")
    return state


def responses(request: Request) -> JSON:
    given = request.params.get("inputResponses")
    return {key: value for key, value in given.items() if isinstance(value, dict)} if isinstance(given, dict) else {}


def answers_so_far(request: Request, state: JSON) -> JSON:
    if not state:
        return {}
    return dict(state.get("answers", {})) | usable_answers(state.get("questions", {}), responses(request))


async def attempt(request: Request, call: Call, work: Callable[[Call], Awaitable[T]]) -> tuple[T, JSON]:
    """The work's outcome, and the answers that it had. A client may answer before it is asked, with no state."""
    outcome = await work(call)
    asked = outcome.requests if isinstance(outcome, Questions) and "requestState" not in request.params else {}
    if asked and not request.lacks(asked) and (early := usable_answers(asked, responses(request))):
        return await work(replace(call, answers=early)), early
    return outcome, call.answers


def put_to_caller(request: Request, questions: Questions, answers: JSON) -> JSON:
    """The questions as this round's result. Raises Refused, with what to say instead, if they cannot be asked."""
    missing = request.lacks(questions.requests)
    if questions.requests and not missing:
        return ask(request, questions.requests, {"questions": questions.requests, "answers": answers})
    if request.is_modern and not questions.otherwise:
        raise RpcError.missing_capability(missing)
    raise Refused(questions.otherwise or "This needs to ask the user something, which this host cannot do.")
