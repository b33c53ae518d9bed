"""EMAIL_URL, against a real SMTP server."""

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from platform_core import service_urls
from tests.support.processes import free_port, signalbox

pytestmark = pytest.mark.once


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((session.auth_data.password, envelope.rcpt_tos))
        return "250 OK"


@pytest.mark.parametrize(("scheme", "option"), [("smtps", "ssl_context"), ("smtp+tls", "tls_context")])
def test_mail_is_sent_over_implicit_tls_and_over_starttls(tls, start, scheme, option):
    mailbox, port = Mailbox(), free_port()
    accepting = {"authenticator": lambda *given: AuthResult(success=True, auth_data=given[-1])}
    # The server counts only STARTTLS as TLS.
    server = Controller(mailbox, "127.0.0.1", port, auth_require_tls=scheme != "smtps", **accepting, **{option: tls})
    start(server).start()
    signalbox("sendtestemail", "ana@acme.example", EMAIL_URL=f"{scheme}://me:a%2Fb@127.0.0.1:{port}")
    assert mailbox == [(b"a/b", ["ana@acme.example"])]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtps://mail.example:465", (465, True, False)),
        ("smtps://mail.example", (465, True, False)),
        ("smtp+tls://mail.example:465", (465, True, False)),
        ("smtps://mail.example:587", (587, False, True)),
        ("smtp://mail.example:25", (25, False, False)),
    ],
)
def test_a_well_known_port_decides_the_kind_of_tls(url, expected):
    config = service_urls.of_email(url)
    assert (config["EMAIL_PORT"], config.get("EMAIL_USE_SSL", False), config.get("EMAIL_USE_TLS", False)) == expected
