"""A Slack incoming webhook. Its URL is a credential, so it is stored as the webhook's secret."""

import json

from approvals.notifications.channel import WebhookChannel
from approvals.notifications.messages import Message
from foundation.text.display import shorten


class Slack(WebhookChannel):
    async def send(self, message: Message) -> None:
        link = f"<{message.url}|{message.link_label}>"
        # Whatever a model could have written goes into a plain_text block, where it cannot mention anyone or link.
        escaped = message.details.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        blocks = [
            {"type": "section", "text": {"type": "plain_text", "text": shorten(escaped, 3000), "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": link}},
        ]
        await self.post(
            self.webhook.reveal(), json.dumps({"text": link, "blocks": blocks, "unfurl_links": False}).encode()
        )
