"""What a notification says, whichever channel carries it. It points to a page; arguments stay behind the sign-in."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from django.template.loader import render_to_string
from django.urls import reverse

from approvals import quorum, subjects
from approvals.models import Approval, Decision, Notification
from audit.chain import timestamp
from foundation.net.origin import absolute
from foundation.text.display import shorten
from foundation.text.jsontext import JSON


@dataclass(frozen=True)
class Message:
    # The same for each attempt, so that a receiver can drop duplicates.
    id: str
    tenant: str
    # For people. The title is one line, and holds no text that a model wrote.
    title: str
    body: str
    # For mail: the text of each attachment, by its name.
    files: dict[str, str] = field(default_factory=dict)
    # For chat: a few lines that may hold a model's text, and a link with its label.
    details: str = ""
    url: str = ""
    link_label: str = ""
    # For programs.
    type: str = ""
    at: datetime | None = None
    data: JSON = field(default_factory=dict)


_MOST_LISTED = 10
_OF_A_NOTICE = ("files", "details", "url", "link_label", "data")
_WAITING = (Notification.Type.REQUESTED, Notification.Type.ESCALATED)


def ending_of(approval: Approval) -> str | None:
    return subjects.named(approval.subject_type).ending(approval)


def message_for(notification: Notification, approvals: Iterator[Approval]) -> Message:
    """`approvals` are those that it is about: several for a burst, and none for a notice. Only the first is kept."""
    begun = partial(Message, str(notification.pk), notification.tenant_id, at=notification.created_at)
    if (first := next(approvals, None)) is None:
        notice = notification.notice
        parts: JSON = {"link_label": "See the change"} | {name: notice[name] for name in _OF_A_NOTICE if name in notice}
        return begun(notice["subject"], notice["body"], type=notification.type, **parts)
    kind, expires = notification.type, first.expires_at
    items = [_data(kind, first)]
    for approval in approvals:
        items.append(_data(kind, approval))
        expires = min(expires, approval.expires_at)
    is_burst = len(items) > 1
    title = _title_of_burst(kind, first, items) if is_burst else _title(kind, first, items[0])
    page = reverse("inbox" if kind in _WAITING else "admin:approvals_approval_changelist")
    url = absolute(f"{page}?tenant={notification.tenant_id}") if is_burst else first.url
    lines = [_line(item) for item in items[:_MOST_LISTED]]
    lines += [f"and {len(items) - _MOST_LISTED} more"] * (len(items) > _MOST_LISTED)
    lines += [f"Their reason: {items[0]['reason']}"] if kind == Notification.Type.GLASS_BROKEN else []
    context = {"title": title, "url": url, "lines": lines, "is_waiting": kind in _WAITING, "is_burst": is_burst}
    what = f"{len(items)} requests" if is_burst else f"a request to {first.summary.wish}"
    return begun(
        title,
        render_to_string("email/approval.txt", context | {"tenant": notification.tenant_id, "expires": expires}),
        details="\n".join([title, *lines]),
        url=url,
        link_label=f"{'See' if kind == Notification.Type.ENDED else 'Review'} {what} in {notification.tenant_id}",
        type=kind.replace("approval", subjects.named(first.subject_type).event),
        data=items[0],
    )


def _data(kind: str, approval: Approval) -> JSON:
    summary = approval.summary
    data = {
        "tenant": approval.tenant_id,
        "operation": str(approval.pk),
        "actor": summary.requester,
        "tool": summary.name,
        "target": shorten(summary.target, 500),
        "effect": shorten(summary.effect, 500),
        "approvers": approval.approvers,
        "quorum": approval.quorum,
        "needs": [{"approvers": need.group, "quorum": need.quorum} for need in approval.needs],
        "expires_at": timestamp(approval.expires_at),
        "url": approval.url,
    }
    if kind == Notification.Type.ENDED:
        decided = approval.decisions.filter(is_superseded=False).exclude(kind=Decision.Kind.CONFIRMED)
        decisions = [{"by": by, "decision": what} for by, what in decided.values_list("user__email", "kind")]
        data |= {
            "status": ending_of(approval),
            "decisions": decisions,
            "broke_glass": hasattr(approval, "broken_glass"),
        }
    elif kind == Notification.Type.GLASS_BROKEN:
        data["reason"] = shorten(" ".join(approval.broken_glass.reason.split()), 500)
    elif kind == Notification.Type.ESCALATED:
        data["groups"] = quorum.groups_of(approval)
    return data


def _title(kind: str, approval: Approval, item: JSON) -> str:
    who, wish = item["actor"], approval.summary.wish
    if kind == Notification.Type.ENDED:
        decided = [f"{decision['decision']} by {decision['by']}" for decision in item["decisions"]]
        how = "with broken glass" if item["broke_glass"] else ", ".join(decided)
        return f"The request of {who} to {wish} has ended: {item['status']}" + f" ({how})" * bool(how)
    if kind == Notification.Type.GLASS_BROKEN:
        return f"{who} broke the glass to {wish} without approval"
    if kind == Notification.Type.ESCALATED:
        return f"Unanswered: {who} asks to {wish}"
    return f"{who} asks to {wish}" + ", from which steps were struck out" * bool(approval.struck)


def _title_of_burst(kind: str, first: Approval, items: list[JSON]) -> str:
    who = items[0]["actor"]
    if kind == Notification.Type.ENDED:
        endings = ", ".join(f"{n} {status}" for status, n in Counter(item["status"] for item in items).most_common())
        return f"{len(items)} requests of {who} have ended: {endings}"
    what = f" to {first.summary.wish}" if len({item["tool"] for item in items}) == 1 else ""
    return "Unanswered: " * (kind == Notification.Type.ESCALATED) + f"{who} has made {len(items)} requests{what}"


def _line(item: JSON) -> str:
    target = f" ({item['target']})" if item["target"] else ""
    return f"{item['effect']}{target}"
