"""Fills a tenant that `benchmarks.seed` made. `python -m benchmarks.scaling.filling STEP SLUG ARGUMENTS...`"""

import json
import os
import resource
import sys
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "platform_core.settings"
django.setup()

from django.db import transaction
from django.test import Client as Browser
from django.utils import timezone

from access import tokens
from access.endpoints import Endpoint
from access.models import ScimGroup, ScimUser
from access.people import accounts
from access.scim import tokens as scim_tokens
from approvals.models import Addressee, Approval, Decision, Notification
from audit import log, search
from audit.actions import Action
from audit.models import Event, Head
from benchmarks.scaling import copies
from catalog.editing.editor import editing
from catalog.editing.kinds import MEMBERS
from catalog.editing.kinds.base import OPERATOR
from foundation.db.sizes import size_of
from foundation.scope import current_tenant, tenant_scope
from gateway.jobs import checkpoints, retention, statistics
from gateway.models import MetricCursor, Operation, Status
from tenants.actors import actors
from tenants.models import Member, User

# Nearly all requests go to the group `sre`, the oldest went to `dba`, and none to `new`.
PEOPLE = {
    "approver": {"roles": ["approver"], "groups": ["sre"]},
    "former": {"roles": ["approver"], "groups": ["dba"]},
    "newcomer": {"roles": ["approver"], "groups": ["new"]},
    "auditor": {"roles": ["auditor"]},
    "idle": {},
}
_OUTCOMES = (*[Status.SUCCEEDED] * 93, *[Status.FAILED] * 3, Status.UNKNOWN, Status.STALE, Status.DENIED)


def people() -> dict[str, Any]:
    """The headers with which each of them opens pages and calls the API."""
    slug, headers = current_tenant(), {}
    with editing(OPERATOR) as editor:
        for name, rights in PEOPLE.items():
            editor.put(MEMBERS, {"email": f"{name}@{slug}.example", **rights})
        editor.put(MEMBERS, {"email": f"admin@{slug}.example", "roles": ["admin", "approver"], "groups": ["sre"]})
    accounts.set_operator(User.objects.get(email=f"idle@{slug}.example"), True, by="benchmark")
    for name in ("admin", "m1", *PEOPLE):
        [actor], browser = actors(user__email=f"{name}@{slug}.example"), Browser()
        browser.force_login(User.objects.get(pk=actor.user_id))
        token = tokens.issue_personal_token(actor, Endpoint.api(slug), name=name, lifetime=timedelta(1), by=actor.email)
        cookie = f"sessionid={browser.cookies['sessionid'].value}"
        headers[name] = {"Cookie": cookie, "Authorization": f"Bearer {token}"}
    return headers | {"directory": {"Authorization": f"Bearer {scim_tokens.issue(by='benchmark')}"}}


class _Copy(NamedTuple):
    number: int
    key: UUID
    at: Any
    user: int
    status: str


@transaction.atomic
def operations(count: int, waiting: int) -> dict[str, str]:
    """From one write that ran and one that waits. Half of all needed an approval, and they span 30 days."""
    ran, held = (
        Operation.objects.filter(status=status).latest("created_at") for status in (Status.SUCCEEDED, Status.PENDING)
    )
    users = list(User.objects.filter(email__regex=rf"^m\d+@{ran.tenant_id}\.").values_list("pk", flat=True))
    approvers = [User.objects.get(email=f"{name}@{ran.tenant_id}.example").pk for name in ("former", "approver")]
    step, made = timedelta(days=30) / count, []
    for number in range(count):
        waits = number % 2 and number >= count - 2 * waiting
        status = Status.PENDING if waits else _OUTCOMES[number % len(_OUTCOMES)]
        made.append(_Copy(number, uuid4(), ran.created_at - (count - number) * step, users[number % 31], status))
    asked, oldest = made[1::2], count // 20
    decided = [one for one in asked if one.status != Status.PENDING]

    def operation(one: _Copy) -> tuple[Any, ...]:
        target, tool = f"service/s{one.number % 997}", f"deploy_{one.number % 40}"
        what = tool, target, f"Deploy release {one.number} of {target} to production"
        return one.key, str(one.key), one.key if one.number % 2 else None, one.user, one.at, one.at, one.status, *what

    approval = Approval.objects.get(pk=held.pk)
    states = ((one.key, one.user, one.at, "pending" if one.status == Status.PENDING else "spent") for one in asked)
    copies.copy_row(approval, "id requester_id created_at status", states)
    columns = "id key approval_id actor_id created_at updated_at status tool target effect"
    copies.copy_row(ran, columns, (operation(one) for one in made if one.status != Status.PENDING))
    copies.copy_row(held, columns, (operation(one) for one in made if one.status == Status.PENDING))
    groups = ((uuid4(), one.key, "dba" if one.number < oldest else "sre") for one in asked)
    copies.copy_row(Addressee.objects.filter(approval=approval)[0], "id approval_id group", groups)
    told = ((uuid4(), one.key, one.at, one.at, None) for one in asked)
    copies.copy_row(
        Notification.objects.filter(approval=approval)[0], "id approval_id created_at delivered_at due_at", told
    )
    decision = Decision.objects.create(approval=approval, user_id=approvers[0], kind="approved", digest=approval.digest)
    decisions = ((one.key, approvers[one.number >= oldest], one.at) for one in decided)
    copies.copy_row(decision, "approval_id user_id at", decisions)
    decision.delete()
    return {"ran": str(ran.pk), "waits": str(held.pk), "middle": f"{made[count // 2].at:%Y-%m-%dT%H:%M}"}


@transaction.atomic
def members(count: int) -> str:
    """Copies of the directory's first user, in its first group. Returns the id of the last."""
    user, group, slug = (
        ScimUser.objects.earliest("created_at"),
        ScimGroup.objects.earliest("created_at"),
        current_tenant(),
    )
    member = Member.objects.get(user__email=user.address)
    addresses = {uuid4(): f"person{number}@{slug}.example" for number in range(count)}
    copies.copy_row(member.user, "email", ((address,) for address in addresses.values()))
    users = User.objects.filter(email__startswith="person", email__endswith=f"@{slug}.example")
    copies.copy_row(member, "user_id", users.values_list("pk"))
    copied = Member.objects.filter(user__in=users).values_list("pk")
    copies.copy_row(Member.groups.through.objects.get(member=member, group__name=group.group), "member_id", copied)
    text = json.dumps(user.attributes, separators=(",", ":"))
    variants = ((key, one, one, key.hex, text.replace(str(user.address), one)) for key, one in addresses.items())
    copies.copy_row(user, "id name address external_id attributes", variants)
    copies.copy_row(ScimGroup.users.through.objects.get(scimgroup=group), "scimuser_id", ((key,) for key in addresses))
    return str(list(addresses)[-1])


@transaction.atomic
def large(writes: int, waiting: int, calls: int) -> int:
    """More of a write with a large reply, of a request with large arguments, and of its event.

    Returns how many bytes the reply is stored in.
    """
    ran, held = (Operation.objects.get(status=status) for status in (Status.SUCCEEDED, Status.PENDING))
    copies.copy_row(ran, "id key", ((uuid4(), number) for number in range(1, writes)))
    keys = [uuid4() for _ in range(1, waiting)]
    copies.copy_row(held.approval, "id", ((key,) for key in keys))
    copies.copy_row(held, "id approval_id key", ((key, key, key.hex) for key in keys))
    for model in (Addressee, Notification):
        copies.copy_row(model.objects.filter(approval=held.pk)[0], "id approval_id", ((uuid4(), key) for key in keys))
    event = Event.objects.get(operation=str(held.pk), action=Action.TOOL_CALLED)
    # It is masked and hashed once. Each copy still gets its own place in the chain.
    append = log.prepare([log.Entry(Action.TOOL_CALLED, event.actor, subject=event.subject, data=event.data)])
    for _ in range(calls):
        append()
    return int(Operation.objects.values_list(size_of("result"), flat=True).get(pk=ran.pk))


def jobs() -> float:
    """What the worker does with the log, and then a purge of all of it. Returns the peak megabytes."""
    log.record(*(log.Entry(Action.AUDIT_VERIFIED, log.SYSTEM) for _ in range(search.BLOCK)))
    MetricCursor.objects.update(seq=0)
    while statistics.count_some() | search.list_some() | checkpoints.watch():
        pass
    Operation.objects.filter(status=Status.PENDING).update(status=Status.EXPIRED, due_at=None)
    retention.purge(timezone.now(), by="benchmark")
    if Operation.objects.filter(purged=False).exists():
        sys.exit("The purge left operations behind.")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def events(count: int) -> int:
    copies.repeat_log(count)
    MetricCursor.objects.update(seq=(length := Head.objects.get().seq))
    return length


if __name__ == "__main__":
    steps: dict[str, Any] = {step.__name__: step for step in (people, operations, members, large, jobs, events)}
    with tenant_scope(sys.argv[2]):
        print(json.dumps(steps[sys.argv[1]](*map(int, sys.argv[3:]))))
