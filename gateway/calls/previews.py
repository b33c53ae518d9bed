"""An admin's two ways to try a tool: against its rules alone, or for real."""

from dataclasses import dataclass

from approvals import quorum
from catalog.compiled.snapshots import ADMIN_PREVIEW
from catalog.compiled.tools import CompiledTool
from catalog.models import OPERATION_KEY
from catalog.policy.verdicts import Verdict
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from gateway.calls import checks, pipeline
from gateway.calls.call import Call, Questions
from gateway.operations.results import OperationView, operation_result
from gateway.upstream.results import error_result
from tenants.actors import Actor, Principal
from tenants.clients import CONSOLE


@dataclass(frozen=True)
class DryRun:
    verdict: Verdict
    target: str
    effect: str
    # Why no quorum could be reached, if that is so.
    shortage: str | None


def dry_run(tool: CompiledTool, arguments: JSON, actor: Actor) -> DryRun:
    """What the pipeline would decide. Nothing is sent or recorded. Raises Refused for arguments that do not fit."""
    key = {OPERATION_KEY: "dry-run"} if tool.is_write else {}
    if inexact := checks.why_inexact(arguments):
        raise Refused(inexact)
    arguments = tool.typed(arguments)
    checks.validate(tool, key | arguments, actor)
    if tool.rules_read_object:
        raise Refused("A rule reads the object, which a preview does not fetch. Use Try it to see the verdict.")
    verdict = tool.rules.decide(arguments, actor, CONSOLE)
    shortage = quorum.shortage(quorum.required_by(verdict, actor), actor)
    return DryRun(verdict, tool.target(arguments), tool.effect(arguments) if tool.is_write else "", shortage)


def try_out(name: str, arguments: JSON, admin: Actor) -> JSON:
    """The result that a host would get. A draft can be tried too; rules, approvals, limits and audit all apply."""
    outcome = wait_for(
        pipeline.call_tool(Call(Principal(admin, CONSOLE, "The console", ADMIN_PREVIEW), name, arguments))
    )
    match outcome:
        case OperationView():
            return operation_result(outcome)
        case Questions():
            return error_result(outcome.otherwise or "The tool has a question, which only a host can put to you.")
    return outcome
