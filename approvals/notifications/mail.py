"""Email to one person."""

import asyncio
import smtplib
from concurrent.futures import ThreadPoolExecutor

from django.core.mail import EmailMessage

from approvals.notifications.channel import Channel, NotDelivered
from approvals.notifications.destinations import AT_ONCE
from approvals.notifications.messages import Message

_threads = ThreadPoolExecutor(AT_ONCE, thread_name_prefix="mail")


class Mail(Channel):
    async def send(self, message: Message) -> None:
        assert self.notification.recipient is not None
        email = EmailMessage(
            f"[{message.tenant}] {message.title}", message.body, to=[self.notification.recipient.email]
        )
        for name, text in message.files.items():
            email.attach(name, text, "application/json")
        try:
            await asyncio.get_running_loop().run_in_executor(_threads, email.send)
        except smtplib.SMTPRecipientsRefused as refusal:
            [(code, _)] = refusal.recipients.values()
            raise NotDelivered(f"the mail server refused the address with {code}", is_permanent=code >= 500) from None
