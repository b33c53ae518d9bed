"""The interface of a notification channel. Each channel is one file, and `outbox.CHANNELS` lists them."""

from abc import ABC, abstractmethod

from approvals.models import Notification
from approvals.notifications.messages import Message
from connectors.http.replies import seconds_in
from connectors.models import Webhook
from foundation.net import outbound

_TIMEOUT_SECONDS = 10


class NotDelivered(Exception):
    """Admins see the message. The outbox tries again unless the failure is permanent."""

    def __init__(self, message: str, *, is_permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.is_permanent, self.retry_after = is_permanent, retry_after


class Channel(ABC):
    """One is made for each attempt, with the notification's tenant, recipient and webhook already loaded."""

    def __init__(self, notification: Notification) -> None:
        self.notification = notification

    @abstractmethod
    async def send(self, message: Message) -> None:
        """Raises NotDelivered."""


class WebhookChannel(Channel):
    @property
    def webhook(self) -> Webhook:
        assert self.notification.webhook is not None
        return self.notification.webhook

    async def post(self, url: str, body: bytes, headers: dict[str, str] | None = None) -> None:
        """Send JSON through the address guard."""
        headers, egress = {"Content-Type": "application/json", **(headers or {})}, self.notification.tenant.egress
        try:
            response = await outbound.request(
                "POST", url, headers=headers, body=body, egress=egress, timeout=_TIMEOUT_SECONDS, max_bytes=4096
            )
        except outbound.OutboundError as failure:
            raise NotDelivered(str(failure)) from None
        if not response.ok:
            status, wait = response.status, seconds_in(response.headers.get("Retry-After", ""))
            raise NotDelivered(f"it answered HTTP {status}", is_permanent=status == 410, retry_after=wait)
