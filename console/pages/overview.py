"""The console's first page."""

from typing import Any

from django.http import HttpRequest

from access.endpoints import Endpoint
from connectors import grants
from connectors.models import Connection
from console.tenancy import actor_of
from gateway import actions
from gateway.models import Status


def overview(request: HttpRequest) -> dict[str, Any]:
    actor = actor_of(request)
    operations = actions.visible_to(actor).order_by("-created_at")
    return {
        "title": "Overview",
        "endpoint": Endpoint(actor.tenant).url,
        "accounts": [(c, grants.is_connected(c, actor.member_id)) for c in Connection.objects.all() if c.is_per_user],
        "waiting": operations.filter(status=Status.PENDING)[:20],
        "unknown": operations.filter(status=Status.UNKNOWN)[:20],
        "recent": operations.exclude(status__in=[Status.PENDING, Status.UNKNOWN])[:10],
    }
