from django.conf import settings
from websockets.sync.client import connect


def socket_of(client, path, **options):
    """A WebSocket with the cookies of this test client, as a page of the console would open it."""
    cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())
    url = settings.SIGNALBOX_URL.replace("http", "ws") + path
    return connect(
        url, additional_headers={"Cookie": cookies}, proxy=None, **{"origin": settings.SIGNALBOX_URL} | options
    )
