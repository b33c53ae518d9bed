"""An operation as the subject of an approval."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import Q
from django.urls import reverse

from approvals.models import Approval
from approvals.subjects import Subject, Summary
from foundation.problems import Refused
from gateway.models import Operation, Status
from gateway.operations import actions, evidence, store, transitions
from tenants.actors import Actor


class OperationSubject(Subject):
    name = "operation"

    def summary(self, approval: Approval) -> Summary:
        request, path = approval.request, reverse("operation", args=[approval.tenant_id, approval.pk])
        steps = len(request.get("steps", ()))
        wish = f"run a plan of {steps} step{'s' * (steps > 1)}" if steps else f"run {request['tool']}"
        return Summary(request["actor"], request["tool"], request["target"], request["effect"], path, wish)

    def ending(self, approval: Approval) -> str | None:
        operation = Operation.objects.only("status").get(pk=approval.pk)
        return None if operation.is_open else operation.status

    def recheck(self, key: UUID) -> None:
        """It is for reading objects, which `acting` cannot do under its lock. That checks everything else."""
        if Operation.objects.filter(Q(is_plan=True) | Q(object_version__isnull=False), pk=key).exists():
            evidence.end_if_void(store.operations().get(pk=key))

    @contextmanager
    def acting(self, key: UUID, actor: Actor, attempt: str) -> Iterator[Approval]:
        with actions.acting(key, actor, attempt) as operation:
            if operation.status != Status.PENDING or operation.approval is None:
                raise Refused(f"This request is no longer open: it is {operation.status}. {operation.detail}".strip())
            yield operation.approval

    @contextmanager
    def granting(self, approval: Approval) -> Iterator[None]:
        yield
        store.commit(approval.operation, transitions.grant())

    def denied(self, approval: Approval, *, by: Actor, comment: str) -> None:
        because = f" Their comment: {comment}" if comment else ""
        store.finish(approval.operation, Status.DENIED, f"{by.email} denied it.{because}", by=by.email)


OPERATION = OperationSubject()
