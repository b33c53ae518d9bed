"""The queue of notifications. Delivery is at least once, and stops when the request is no longer open."""

import logging
from datetime import timedelta
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils import timezone

from approvals import quorum
from approvals.models import Approval, Notification
from approvals.notifications.channel import Channel, NotDelivered
from approvals.notifications.mail import Mail
from approvals.notifications.messages import message_for
from approvals.notifications.slack import Slack
from approvals.notifications.standard_webhook import StandardWebhook
from connectors.models import Webhook
from foundation.concurrency.threads import in_database
from foundation.problems import Refused
from tenants.actors import actors

logger = logging.getLogger(__name__)

_EMAIL = "email"
# A webhook's channel is named by its `format`.
CHANNELS: dict[str, type[Channel]] = {
    _EMAIL: Mail,
    Webhook.Format.STANDARD: StandardWebhook,
    Webhook.Format.SLACK: Slack,
}

_LEASE = timedelta(seconds=60)
_RETRY_SECONDS = (2, 10, 30, 120, 300, 900, 1800, 3600, 3600, 3600)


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
    channel = CHANNELS[notification.webhook.format if notification.webhook else _EMAIL](notification)
    failure = None
    try:
        await channel.send(message_for(notification))
    except NotDelivered as error:
        failure = error
    except Refused as refusal:
        failure = NotDelivered(str(refusal))
    except (OSError, ValueError) as error:
        logger.warning("A notification could not be sent: %r", error)
        failure = NotDelivered("it could not be sent; the server's log says why")
    await in_database(_settle, notification, failure)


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
    return approval.is_open and bool(
        row.webhook or row.recipient_id in {a.user_id for a in quorum.approvers_for(approval)}
    )


def _settle(notification: Notification, failure: NotDelivered | None) -> None:
    now = timezone.now()
    retry = failure and not failure.is_permanent and notification.attempts <= len(_RETRY_SECONDS)
    Notification.objects.filter(pk=notification.pk).update(
        error=str(failure or ""),
        delivered_at=None if failure else now,
        due_at=now + timedelta(seconds=_RETRY_SECONDS[notification.attempts - 1]) if retry else None,
    )
