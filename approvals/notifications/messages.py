"""What a notification says, whichever channel carries it. It points to a page; arguments stay behind the sign-in."""

from dataclasses import dataclass, field
from datetime import datetime

from django.template.loader import render_to_string

from approvals.models import Notification
from audit.chain import timestamp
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
    # For chat: a few lines that may hold a model's text, and a link with its label.
    details: str = ""
    url: str = ""
    link_label: str = ""
    # For programs.
    type: str = ""
    at: datetime | None = None
    data: JSON = field(default_factory=dict)


def message_for(notification: Notification) -> Message:
    key, tenant, approval = str(notification.pk), notification.tenant_id, notification.approval
    if approval is None:
        return Message(key, tenant, notification.notice["subject"], notification.notice["body"])
    summary = approval.summary
    data = {
        "tenant": tenant,
        "operation": str(approval.pk),
        "actor": summary.requester,
        "tool": summary.name,
        "target": shorten(summary.target, 500),
        "effect": shorten(summary.effect, 500),
        "approvers": approval.approvers,
        "quorum": approval.quorum,
        "expires_at": timestamp(approval.expires_at),
        "url": approval.url,
    }
    return Message(
        key,
        tenant,
        title=f"{summary.requester} asks to run {summary.name}",
        body=render_to_string("email/approval_requested.txt", data | {"expires": approval.expires_at}),
        details=f"{summary.requester} asks: {data['effect']}\n{data['target']}".strip(),
        url=approval.url,
        link_label=f"Review a call of {summary.name} in {tenant}",
        type="approval.requested",
        at=approval.created_at,
        data=data,
    )
