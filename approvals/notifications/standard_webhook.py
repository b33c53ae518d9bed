"""A webhook that is signed as the Standard Webhooks specification says."""

import hmac
import json
from base64 import b64decode, b64encode

from django.utils import timezone

from approvals.notifications.channel import WebhookChannel
from approvals.notifications.messages import Message
from audit.chain import timestamp


class StandardWebhook(WebhookChannel):
    async def send(self, message: Message) -> None:
        now = timezone.now()
        payload = {"type": message.type, "timestamp": timestamp(message.at or now), "data": message.data}
        body, seconds = json.dumps(payload).encode(), str(int(now.timestamp()))
        key = b64decode(self.webhook.reveal().removeprefix("whsec_"))
        signature = b64encode(hmac.digest(key, f"{message.id}.{seconds}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": message.id, "webhook-timestamp": seconds, "webhook-signature": f"v1,{signature}"}
        await self.post(self.webhook.whole_url(self.webhook.url), body, headers)
