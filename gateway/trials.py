"""An admin's two ways to try a tool: against its rules alone, or for real."""

from dataclasses import dataclass

from approvals import quorum
from approvals.models import Approval
from catalog.models import OPERATION_KEY
from catalog.rules import Verdict
from catalog.snapshots import WORKBENCH
from catalog.tools import CompiledTool
from foundation.jsontext import JSON
from foundation.problems import Refused
from foundation.threads import wait_for
from gateway import pipeline
from gateway.calls import Call, Questions
from gateway.results import error_result, operation_result
from gateway.standing import Standing
from tenants.actors import Actor, Principal
from tenants.clients import CONSOLE


@dataclass(frozen=True)
class Rehearsal:
    verdict: Verdict
    target: str
    effect: str
    # Why no quorum could be reached, if that is so.
    shortage: str | None


def rehearse(tool: CompiledTool, arguments: JSON, actor: Actor) -> Rehearsal:
    """What the pipeline would decide. Nothing is sent or recorded. Raises Refused for arguments that do not fit."""
    key = {OPERATION_KEY: "rehearsal"} if tool.is_write else {}
    if inexact := pipeline.why_inexact(arguments):
        raise Refused(inexact)
    arguments = tool.typed(arguments)
    verdict = pipeline.judge(tool, key | arguments, actor)
    rule = verdict.rule
    approval = Approval(
        requester_id=actor.user_id,
        requester_owner_id=actor.owner_id,
        approvers=rule.approvers,
        quorum=rule.quorum if rule.then == "approve" else 0,
    )
    return Rehearsal(
        verdict, tool.target(arguments), tool.effect(arguments) if tool.is_write else "", quorum.shortage(approval)
    )


def try_out(name: str, arguments: JSON, admin: Actor) -> JSON:
    """The result that a host would get. A draft can be tried too; rules, approvals, limits and audit all apply."""
    outcome = wait_for(pipeline.call_tool(Call(Principal(admin, CONSOLE, "The console", WORKBENCH), name, arguments)))
    match outcome:
        case Standing():
            return operation_result(outcome)
        case Questions():
            return error_result(outcome.otherwise or "The tool has a question, which only a host can put to you.")
    return outcome
