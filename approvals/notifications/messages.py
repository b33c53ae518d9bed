"""What a notification says. It only points to the page: arguments and decisions stay behind the sign-in."""

import hmac
import json
from base64 import b64decode, b64encode

from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.utils import timezone

from approvals.models import Approval, Notification
from audit.chain import timestamp
from foundation.text.display import shorten
from foundation.text.jsontext import JSON


def _summary(approval: Approval) -> JSON:
    request = approval.request
    return {
        "tenant": approval.tenant_id,
        "operation": str(approval.pk),
        "actor": request["actor"],
        "tool": request["tool"],
        "target": shorten(request["target"], 500),
        "effect": shorten(request["effect"], 500),
        "approvers": approval.approvers,
        "quorum": approval.quorum,
        "expires_at": request["expires_at"],
        "url": approval.url,
    }


def email(notification: Notification, to: str) -> EmailMessage:
    if (approval := notification.approval) is None:
        return EmailMessage(
            f"[{notification.tenant_id}] {notification.notice['subject']}", notification.notice["body"], to=[to]
        )
    summary = _summary(approval)
    body = render_to_string("email/approval_requested.txt", summary | {"expires": approval.expires_at})
    return EmailMessage(f"[{approval.tenant_id}] {summary['actor']} asks to run {summary['tool']}", body, to=[to])


def standard_webhook(approval: Approval, *, message_id: str, secret: str) -> tuple[bytes, dict[str, str]]:
    """The body, and the headers that sign it as the Standard Webhooks specification says."""
    payload = {"type": "approval.requested", "timestamp": timestamp(approval.created_at), "data": _summary(approval)}
    body, now = json.dumps(payload).encode(), str(int(timezone.now().timestamp()))
    key = b64decode(secret.removeprefix("whsec_"))
    signature = b64encode(hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")).decode()
    return body, {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}


def slack(approval: Approval) -> bytes:
    """Whatever a model could have written goes into a plain_text block, where it cannot mention or link."""
    summary = _summary(approval)
    details = "\n".join(filter(None, (f"{summary['actor']} asks: {summary['effect']}", summary["target"])))
    link = f"<{approval.url}|Review a call of {summary['tool']} in {approval.tenant_id}>"
    escaped = details.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": shorten(escaped, 3000), "emoji": False}},
        {"type": "section", "text": {"type": "mrkdwn", "text": link}},
    ]
    return json.dumps({"text": link, "blocks": blocks, "unfurl_links": False}).encode()
