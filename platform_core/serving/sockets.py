"""The listening socket, which either server then adopts."""

import os
import resource
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings

from foundation.problems import Refused
from platform_core import home


def listen(host: str, port: int) -> socket.socket:
    """Bind first, so that a busy port is reported before anything else is printed."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise Refused(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from None
    # Each stream and each call holds a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
    listener.setblocking(False)
    # Accepted connections inherit this. Without it, a small reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not os.environ.get("SIGNALBOX_URL"):
        # Browsers allow no passkeys on an IP address. A folder that was served on one keeps it, as others know it so.
        has_address = urlsplit(home.public_url()).hostname != "localhost"
        name = ("[::1]" if ":" in host else "127.0.0.1") if has_address else "localhost"
        settings.SIGNALBOX_URL = f"http://{name}:{listener.getsockname()[1]}"
        home.remember_url(settings.SIGNALBOX_URL)
    return listener
