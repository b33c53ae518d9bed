"""Which workers are running, and whether they keep up."""

import os
import socket
from datetime import timedelta

from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from foundation.scope import all_tenants
from gateway.models import Heartbeat, Operation

EVERY_SECONDS = 20


def beat() -> None:
    now = timezone.now()
    Heartbeat.objects.update_or_create(worker=f"{socket.gethostname()}, process {os.getpid()}", defaults={"at": now})
    Heartbeat.objects.filter(at__lt=now - timedelta(hours=1)).delete()


def recent() -> QuerySet[Heartbeat]:
    is_alive = Q(at__gt=timezone.now() - timedelta(seconds=3 * EVERY_SECONDS))
    return Heartbeat.objects.annotate(is_alive=is_alive).order_by("-at")


def lag_seconds() -> float:
    """How long the oldest due operation has waited for a worker."""
    now = timezone.now()
    with all_tenants():
        oldest = Operation.objects.filter(due_at__lt=now).aggregate(at=Min("due_at"))["at"] or now
    return float((now - oldest).total_seconds())
