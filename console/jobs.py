"""Edits that can take long. A job runs beside the request that asked for it, and a page shows how far it is.

It begins in the process that took the request. If that process dies, a worker begins it again.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from datetime import datetime, timedelta
from importlib import import_module
from uuid import UUID, uuid4

from django.contrib import messages
from django.db import DatabaseError
from django.utils import timezone
from django.utils.html import conditional_escape

from catalog.editing.editor import NeedsReview, Overtaken
from catalog.editing.kinds.base import Author
from catalog.models import EditJob
from foundation.concurrency.threads import FairThreads, in_background, in_database, in_thread, release_connection
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from foundation.text.jsontext import JSON
from gateway.changes import reviews
from tenants.actors import Actor, actor_for
from tenants.models import Role

logger = logging.getLogger(__name__)

WAITS_FOR_REVIEW = "Nothing is saved yet. This change waits for a second admin, who is being told."
# A job that ends within this time needs no page of its own.
SECONDS_TO_WAIT = 2.0
_LEASE = timedelta(seconds=30)
_MOST_AT_ONCE = 5
_TRIES = 3
# One for each tenant.
_threads = FairThreads(3, "edits")


class Run:
    """What a task works with."""

    def __init__(self, job: EditJob) -> None:
        self.job, self.given, self.notes = job, job.given, job.notes
        self.progress: Callable[[], tuple[int, int]] = lambda: (0, 0)

    @property
    def actor(self) -> Actor:
        actor = actor_for(self.job.author_id)
        if actor is None or not actor.has_role(Role.ADMIN):
            raise Refused("It was stopped, because you are no longer an admin.")
        return actor

    @property
    def by(self) -> Author:
        return Author(self.actor.email, "console")

    def say(self, level: int, text: str) -> None:
        self.notes.append([level, conditional_escape(text)])

    def remember(self) -> None:
        """Store `given` and what was said, for a job that is begun again."""
        EditJob.objects.filter(pk=self.job.pk).update(given=self.given, notes=self.notes)


# It returns the path to go on to.
Task = Callable[[Run], str]


_tasks: dict[str, Task] = {}


def task(function: Task) -> Task:
    _tasks[function.__name__] = function
    return function


def start(work: Task, given: JSON, *, title: str, back: str, by: Actor) -> EditJob:
    """The job as it stands after a short wait. `back` is where to go if it is refused."""
    running, name = EditJob.objects.filter(due_at__isnull=False), work.__name__
    for job in running.filter(author_id=by.user_id, task=name):
        if job.given == given:
            return job
    if running.count() >= _MOST_AT_ONCE:
        raise Refused(f"{_MOST_AT_ONCE} uploads and imports are already under way. Try again when one has ended.")
    job = EditJob.objects.create(
        id=uuid4(), author_id=by.user_id, task=name, given=given, title=title, onward=back, due_at=_lease()
    )
    release_connection()
    wait([in_background(_attend(job))], SECONDS_TO_WAIT)
    return EditJob.objects.get(pk=job.pk)


def _lease() -> datetime:
    return timezone.now() + _LEASE


async def _attend(job: EditJob) -> None:
    run = Run(job)
    working = asyncio.ensure_future(in_thread(_threads, _work, run))
    while not (await asyncio.wait([working], timeout=1))[0]:
        done, total = run.progress()
        running = EditJob.objects.filter(pk=job.pk, due_at__isnull=False)
        with suppress(DatabaseError):
            await in_database(running.update, done=done, total=total, due_at=_lease())


def _work(run: Run) -> None:
    job = run.job
    try:
        job.onward = _with_retries(run)
    except Refused as refusal:
        job.refusal = str(refusal)
    except Exception:
        logger.exception("The job %s failed.", job.pk)
        job.refusal = "It failed part of the way, and the server's log says why. History shows anything that was saved."
    ending = {"onward": job.onward, "refusal": job.refusal, "notes": run.notes, "given": {}, "due_at": None}
    EditJob.objects.filter(pk=job.pk).update(**ending)


def _with_retries(run: Run, tries: int = _TRIES) -> str:
    try:
        return _tasks[run.job.task](run)
    except NeedsReview as held:
        path = reviews.propose(held, run.actor).summary.path
        run.say(messages.WARNING, WAITS_FOR_REVIEW)
        return path
    except Overtaken:
        if tries == 1:
            raise
    return _with_retries(run, tries - 1)


def resume_abandoned() -> None:
    now = timezone.now()
    with all_tenants():
        EditJob.objects.filter(created_at__lt=now - timedelta(days=1)).delete()
        abandoned: list[tuple[str, UUID]] = list(EditJob.objects.filter(due_at__lt=now).values_list("tenant", "pk"))
    for tenant, key in abandoned:
        # A process that is only a worker has not loaded the pages, which hold the tasks.
        import_module("console.urls")
        with tenant_scope(tenant):
            if EditJob.objects.filter(pk=key, due_at__lt=now).update(due_at=_lease()):
                in_background(_attend(EditJob.objects.get(pk=key)))
