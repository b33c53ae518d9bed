"""Telling approvers and admins. Delivery is at least once, and stops when the request is no longer open."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils import timezone

from approvals import quorum
from approvals.models import Approval, Notification
from approvals.notifications import messages
from connectors.models import Webhook
from foundation.concurrency.threads import in_database
from foundation.net import outbound
from foundation.problems import Refused
from tenants.actors import actors

logger = logging.getLogger(__name__)

_TIMEOUT = 10
_LEASE = timedelta(seconds=60)
_RETRY_SECONDS = (2, 10, 30, 120, 300, 900, 1800, 3600, 3600, 3600)
_mail_threads = ThreadPoolExecutor(4, thread_name_prefix="mail")


def enqueue(approval: Approval) -> None:
    if not approval.quorum:
        return
    now = timezone.now()
    rows = [Notification(approval=approval, recipient_id=a.user_id, due_at=now) for a in quorum.approvers_for(approval)]
    rows += [Notification(approval=approval, webhook=webhook, due_at=now) for webhook in Webhook.objects.all()]
    Notification.objects.bulk_create(rows)


def tell_admins(subject: str, body: str) -> None:
    notice, people = {"subject": subject, "body": body}, actors(is_admin=True, owner=None)
    Notification.objects.bulk_create(
        Notification(notice=notice, recipient_id=a.user_id, due_at=timezone.now()) for a in people
    )


def due() -> QuerySet[Notification]:
    return Notification.objects.filter(due_at__lte=timezone.now())


async def deliver(notification_id: UUID) -> None:
    notification = await in_database(_claim, notification_id)
    if notification is None:
        return
    error = ""
    try:
        if notification.webhook and notification.approval:
            await _post(notification, notification.approval, notification.webhook)
        elif notification.recipient:
            message = messages.email(notification, notification.recipient.email)
            await asyncio.get_running_loop().run_in_executor(_mail_threads, message.send)
    except (Refused, outbound.OutboundError) as failure:
        error = str(failure)
    except (OSError, ValueError) as failure:
        logger.warning("A notification could not be sent: %r", failure)
        error = "it could not be sent; the server's log says why"
    await in_database(_settle, notification, error)


def _claim(notification_id: UUID) -> Notification | None:
    if not due().filter(pk=notification_id).update(due_at=timezone.now() + _LEASE, attempts=F("attempts") + 1):
        return None
    row = Notification.objects.select_related("approval", "recipient", "webhook", "tenant").get(pk=notification_id)
    if _is_needed(row):
        return row
    Notification.objects.filter(pk=row.pk).update(due_at=None, error=row.error or "no longer needed")
    return None


def _is_needed(row: Notification) -> bool:
    if (approval := row.approval) is None:
        return bool(actors(is_admin=True, user_id=row.recipient_id))
    is_open = approval.status == Approval.Status.PENDING and timezone.now() < approval.expires_at
    return is_open and bool(row.webhook or row.recipient_id in {a.user_id for a in quorum.approvers_for(approval)})


async def _post(notification: Notification, approval: Approval, webhook: Webhook) -> None:
    url, secret, headers = webhook.whole_url(webhook.url), webhook.reveal(), {"Content-Type": "application/json"}
    if webhook.format == Webhook.Format.SLACK:
        url, body = secret, messages.slack(approval)
    else:
        body, signed = messages.standard_webhook(approval, message_id=str(notification.pk), secret=secret)
        headers |= signed
    response = await outbound.request(
        "POST", url, headers=headers, body=body, egress=notification.tenant.egress, timeout=_TIMEOUT, max_bytes=4096
    )
    if not response.ok:
        raise Refused(f"it answered HTTP {response.status}")


def _settle(notification: Notification, error: str) -> None:
    now = timezone.now()
    retry = error and notification.attempts <= len(_RETRY_SECONDS)
    Notification.objects.filter(pk=notification.pk).update(
        error=error,
        delivered_at=None if error else now,
        due_at=now + timedelta(seconds=_RETRY_SECONDS[notification.attempts - 1]) if retry else None,
    )
