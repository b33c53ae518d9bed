"""The approver's inbox: a page, and the WebSocket that keeps it current."""

import asyncio

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from access.people import sessions
from approvals import quorum
from console.pages.base import page_for, show
from console.tenancy import ConsoleRequest
from foundation.concurrency.threads import in_database
from foundation.db import feed
from foundation.net import origin
from foundation.scope import tenant_scope
from gateway.limits import streams
from gateway.limits.permits import Throttled
from tenants.actors import Actor, actor_for
from tenants.models import Role
from tenants.revisions import EDITS

_SHOWN = 100
# The time left runs down even when nothing happens.
_REFRESH_SECONDS = 10
_NOT_ALLOWED = 4403


@page_for(Role.APPROVER)
def page(request: ConsoleRequest) -> HttpResponse:
    return show(request, "inbox", title="Inbox", items=_items(request.actor))


def _items(actor: Actor) -> str:
    with tenant_scope(actor.tenant):
        waiting = quorum.open_to(actor).defer("object_state")
        return render_to_string("console/inbox_items.html", {"waiting": waiting[:_SHOWN], "count": waiting.count()})


def _approver(session_key: str | None, slug: str) -> Actor | None:
    """Whoever this session lets open the tenant's inbox at this moment."""
    request = HttpRequest()
    request.session = SessionStore(session_key)
    request.user = auth.get_user(request)
    tenants = sessions.reachable_tenants(request) if request.user.is_authenticated else []
    if not any(tenant.slug == slug and not sessions.lacks_second_factor(request, tenant) for tenant in tenants):
        return None
    with tenant_scope(slug):
        actor = actor_for(request.user.pk or 0)
    return actor if actor and actor.has_role(Role.APPROVER) else None


class InboxConsumer(AsyncWebsocketConsumer):
    """It only sends, and each time with the rights of that moment."""

    _pushing: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        page_origin = dict(self.scope["headers"]).get(b"origin", b"").decode("latin-1")
        actor = await self._look_up() if origin.is_ours(page_origin) else None
        if actor is None:
            await self.close()
        else:
            await self.accept()
            self._pushing = asyncio.create_task(self._push(actor))

    async def disconnect(self, code: int) -> None:
        if self._pushing:
            self._pushing.cancel()

    async def _look_up(self) -> Actor | None:
        session_key = self.scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        return await in_database(_approver, session_key, self.scope["url_route"]["kwargs"]["tenant"])

    async def _push(self, first: Actor) -> None:
        sent = None
        try:
            with (
                streams.counted(first),
                feed.listen(EDITS.of(first.tenant), quorum.WAITING_REQUESTS.of(first.tenant)) as listener,
            ):
                while actor := await self._look_up():
                    if (items := await in_database(_items, actor)) != sent:
                        await self.send(text_data=(sent := items))
                    await listener.changed(_REFRESH_SECONDS)
        except (DatabaseError, Throttled):
            # The page connects again by itself.
            await self.close()
        else:
            await self.close(_NOT_ALLOWED)
