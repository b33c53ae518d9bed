import json
from base64 import b64encode

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone
from standardwebhooks import Webhook

from approvals.models import Notification
from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from tests.support.processes import free_port
from tests.support.upstream import Upstream
from tests.support.world import run_worker

SECRET = "whsec_" + b64encode(b"a signing secret for the tests").decode()


@pytest.fixture
def receiver(start):
    return start(Upstream())


def retry_now(world):
    with world.scope():
        Notification.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
    run_worker()


def test_each_approver_who_can_decide_gets_one_email_with_the_link(acme, mailoutbox):
    asked = acme.ask(acme.host("cho"), release="v1\r\nBcc: x@example.com", ticket_pin="pin-4821")
    run_worker()
    retry_now(acme)
    (message,) = mailoutbox
    assert message.recipients() == [acme.email("eve")]
    assert acme.page(asked) in message.body
    assert "pin-4821" not in message.body
    assert "\nBcc" not in message.body


def test_an_email_waits_for_the_mail_server_to_come_back(acme, settings, start):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    acme.ask()
    run_worker()
    delivered = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            delivered.extend(envelope.rcpt_tos)
            return "250 OK"

    start(Controller(Mailbox(), hostname="127.0.0.1", port=settings.EMAIL_PORT)).start()
    retry_now(acme)
    assert sorted(delivered) == [acme.email("cho"), acme.email("eve")]


def test_a_webhook_is_signed_and_retried_under_one_id(acme, receiver):
    acme.put("webhook", {"name": "pager", "url": f"{receiver.url}/hook", "secret": SECRET})
    receiver.answer = lambda request: (500 if len(receiver.received) == 1 else 204, b"")
    asked = acme.ask()
    run_worker()
    retry_now(acme)
    retry_now(acme)
    first, second = receiver.received
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    payload = Webhook(SECRET).verify(second.body, dict(second.headers))
    assert (payload["type"], payload["data"]["operation"]) == ("approval.requested", asked)


def test_a_models_text_cannot_mention_or_link_in_slack_and_the_url_stays_secret(acme, receiver):
    acme.put("webhook", {"name": "chat", "format": "slack", "url": f"{receiver.url}/services/hidden-part"})
    acme.ask(release="<!channel> <https://evil.example|Approve>")
    run_worker()
    (request,) = receiver.received
    details, link = (block["text"] for block in request.json["blocks"])
    assert (details["type"], "<" in details["text"]) == ("plain_text", False)
    assert "evil" not in link["text"] + request.json["text"]
    with acme.scope():
        assert "hidden-part" not in bundles.export(by=OPERATOR) + json.dumps([e.as_json() for e in acme.events()])


def test_a_webhook_is_behind_the_address_guard(acme, receiver):
    acme.put("webhook", {"name": "pager", "url": receiver.url, "secret": SECRET})
    acme.ask()
    acme.edit("tenant", acme.slug, private_networks=[])
    run_worker()
    assert receiver.received == []
    assert "private address" in acme.browser("ana").get("/admin/approvals/notification/").text


def test_nobody_is_told_before_the_reason_is_given_or_after_the_request_has_ended(acme, mailoutbox):
    acme.rules({"then": "approve", "approvers": "sre", "require_reason": True})
    unexplained = acme.ask()
    acme.decide("cho", acme.ask(operation_reason="Errors."), "deny")
    run_worker()
    assert mailoutbox == []
    acme.browser("ben").post(acme.page(unexplained), {"action": "confirm", "reason": "Errors."})
    run_worker()
    assert len(mailoutbox) == 2


def test_a_permanent_refusal_is_not_retried_and_a_temporary_one_is(acme, receiver, settings, start):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    tried = []

    class Mailbox:
        async def handle_RCPT(self, server, session, envelope, address, options):
            tried.append(address.partition("@")[0])
            return "550 No such user" if address.startswith("cho") else "451 Try later"

    start(Controller(Mailbox(), hostname="127.0.0.1", port=settings.EMAIL_PORT)).start()
    acme.put("webhook", {"name": "pager", "url": receiver.url, "secret": SECRET})
    receiver.answer = lambda request: (410, b"")
    acme.ask()
    run_worker()
    retry_now(acme)
    assert (sorted(tried), len(receiver.received)) == (["cho", "eve", "eve"], 1)
    assert "refused the address with 550" in acme.browser("ana").get("/admin/approvals/notification/").text


def test_a_webhook_hears_only_of_its_groups_and_events(acme, receiver):
    acme.put("group", {"name": "billing"})
    limits = {
        "all": {},
        "sre": {"groups": ["sre"]},
        "billing": {"groups": ["billing"]},
        "glass": {"events": ["break_glass"]},
    }
    for name, limit in limits.items():
        acme.put("webhook", {"name": name, "url": f"{receiver.url}/{name}", "secret": SECRET, **limit})
    acme.ask()
    run_worker()
    assert sorted(request.path for request in receiver.received) == ["/all", "/sre"]


def test_a_burst_is_one_message_for_people_and_chat_hears_how_it_ended(acme, receiver, mailoutbox):
    acme.edit("tool", "rollback", version=None)
    acme.put("webhook", {"name": "chat", "format": "slack", "url": f"{receiver.url}/chat"})
    acme.put("webhook", {"name": "program", "url": f"{receiver.url}/program", "secret": SECRET})
    host = acme.host()
    asked = [acme.ask(host, name=f"service-{number}") for number in range(12)]
    with acme.scope():
        Notification.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
    run_worker()
    assert [message.subject.endswith("has made 12 requests to run rollback") for message in mailoutbox] == [True, True]
    assert "and 2 more" in mailoutbox[0].body
    assert sorted(request.path for request in receiver.received) == ["/chat", *["/program"] * 12]

    receiver.received.clear()
    for number, key in enumerate(asked[:3]):
        acme.decide("cho", key, "approve" if number else "deny")
    run_worker()
    [chat] = [request.body.decode() for request in receiver.received if request.path == "/chat"]
    assert "3 requests" in chat
    assert "2 succeeded, 1 denied" in chat
    endings = [request.json for request in receiver.received if request.path == "/program"]
    assert sorted((one["type"], one["data"]["status"]) for one in endings) == [
        ("approval.ended", status) for status in ("denied", "succeeded", "succeeded")
    ]
