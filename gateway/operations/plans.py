"""Running a plan: its steps start one at a time, and it ends at the first that does not succeed.

Each step is an operation, so it is sent at most once like any other write. What to do next follows from the steps'
statuses alone, so any process can move a plan on after a crash.
"""

from itertools import takewhile
from uuid import UUID

from foundation.concurrency.threads import in_database
from foundation.text.display import sentence
from gateway.models import Operation, Status
from gateway.operations import claims, rebinding, store, transitions
from gateway.operations.authorization import steps_to_run
from gateway.operations.versions import ReaderDown

_WATCH_SECONDS = 2


async def advance(plan_id: UUID) -> UUID | None:
    """Start the next step if its turn has come, and return its id."""
    turn = await in_database(_next_turn, plan_id)
    if turn is None:
        return None
    last, step = turn
    try:
        rebound = await rebinding.versions_after(last) if last else []
    except ReaderDown:
        return None
    return await in_database(_start, step, last, rebound)


def _next_turn(plan_id: UUID) -> tuple[Operation | None, Operation] | None:
    """The step that has just succeeded, if any, and the next."""
    with store.locked(plan_id) as plan:
        if not (plan.status == Status.RUNNING or (plan.status == Status.PENDING and claims.spend_approval(plan))):
            return None
        for step in store.steps_of(plan, whole=False) if plan.status == Status.PENDING and plan.approval else ():
            if plan.approval and step.step in plan.approval.struck:
                store.commit(step, transitions.skip_step("An approver struck it out."))
        store.commit(plan, transitions.watch_plan(_WATCH_SECONDS))
        steps = steps_to_run(plan, whole=False)
        done = list(takewhile(lambda step: step.status == Status.SUCCEEDED, steps))
        status = steps[len(done)].status if steps[len(done) :] else None
        if status == Status.PLANNED:
            return done[-1] if done else None, steps[len(done)]
        if status != Status.RUNNING:
            store.finish(plan, *outcome_of(steps))
        return None


def _start(step: Operation, last: Operation | None, rebound: list[tuple[Operation, str | int]]) -> UUID | None:
    assert step.plan_id is not None
    with store.lock(step.plan_id):
        # Another process may have started it meanwhile, or the plan may have been cancelled.
        if not Operation.objects.filter(pk=step.pk, status=Status.PLANNED).exists():
            return None
        for later, version in rebound:
            store.commit(later, transitions.rebind_step(version, after=(last and last.step) or 0))
        store.commit(step, transitions.start_step())
    return step.pk


def outcome_of(steps: list[Operation]) -> tuple[str, str]:
    """A plan's status and detail. It is stale, expired or cancelled only if none of its steps had an effect."""
    stopper = next((step for step in steps if step.status != Status.SUCCEEDED), None)
    if stopper is None:
        return Status.SUCCEEDED, ""
    stopper = next((step for step in steps if step.status == Status.UNKNOWN), stopper)
    effective = [step for step in steps if step.status in (Status.SUCCEEDED, Status.ACCEPTED)]
    where = (
        f"before step {stopper.step}"
        if stopper.status == Status.SKIPPED
        else f"at step {stopper.step}, which is {stopper.status}"
    )
    detail = f"It stopped {where}. {sentence(stopper.detail)}".strip()
    count = f"{len(effective)} of its {len(steps)} steps"
    if stopper.status == Status.UNKNOWN:
        return Status.UNKNOWN, f"{detail} {count} certainly took effect."
    if len(effective) == len(steps):
        return Status.ACCEPTED, "The service accepted the last step. Any before it succeeded."
    if effective:
        return Status.FAILED, f"{detail} {count} took effect or were accepted, and nothing was undone."
    return Status.CANCELLED if stopper.status == Status.SKIPPED else stopper.status, f"{detail} No step had an effect."


def cancel(plan: Operation, why: str, *, by: str) -> None:
    """For a locked plan that is running. A step that may have been sent goes on to its end, and then the plan ends."""
    store.commit(plan, transitions.halt_plan(why))
    running = list(plan.steps.filter(status=Status.RUNNING).values_list("pk", flat=True))
    for step in store.steps_of(plan, whole=False):
        if step.status == Status.PLANNED:
            store.commit(step, transitions.skip_step(why))
    for key in running:
        with store.locked(key) as step:
            if step.is_open and not step.sent_at:
                store.finish(step, Status.CANCELLED, why, by=by)
    steps = steps_to_run(plan, whole=False)
    if not any(step.is_open for step in steps):
        store.finish(plan, *outcome_of(steps), by=by)


def follow_reconciled_step(plan_id: UUID, *, by: str) -> None:
    """The plan gets its final status. It does not go on: its approval was for a time that has passed."""
    with store.locked(plan_id) as plan:
        if plan.status == Status.RUNNING:
            cancel(plan, "An earlier step's outcome was unknown.", by=by)
        status, detail = outcome_of(steps_to_run(plan, whole=False))
        if plan.status == Status.UNKNOWN and status != Status.UNKNOWN:
            final = status if status == Status.SUCCEEDED else Status.FAILED
            store.commit(plan, transitions.settle_plan(final, detail, by=by))
