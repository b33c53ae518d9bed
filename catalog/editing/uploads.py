"""A bundle that an admin uploads waits here, so that what is applied is what they were shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from catalog.editing import bundles
from catalog.editing.changes import Change
from catalog.editing.editor import Editor, Outdated
from catalog.editing.kinds.base import Author
from catalog.models import Upload
from foundation.scope import all_tenants
from foundation.text.jsontext import digest

_LIFETIME = timedelta(hours=1)


def stage(source: bytes | str, *, prune: bool, by: Author) -> Upload:
    # As Latin-1, any bytes are text, and come back the same.
    as_text = (source.encode() if isinstance(source, str) else source).decode("latin-1")
    return Upload.objects.create(source=as_text, prune=prune, author=by.name)


def preview(upload: Upload, *, by: Author, observe: bundles.Observe) -> list[Change]:
    return _apply(upload, by, observe, dry_run=True)


def fingerprint(changes: list[Change]) -> str:
    return digest([[change.kind, change.key, change.before, change.after] for change in changes])


def accept(upload: Upload, *, shown: str, by: Author, observe: bundles.Observe) -> list[Change]:
    @contextmanager
    def require_as_shown(editor: Editor) -> Iterator[None]:
        with observe(editor):
            yield
        if fingerprint(editor.changes) != shown:
            raise Outdated(
                "Someone else changed this tenant after you opened the page, so nothing was saved. Look again."
            )

    changes = _apply(upload, by, require_as_shown, dry_run=False)
    upload.delete()
    return changes


def _apply(upload: Upload, by: Author, observe: bundles.Observe, *, dry_run: bool) -> list[Change]:
    return bundles.apply(upload.source.encode("latin-1"), by=by, dry_run=dry_run, prune=upload.prune, observe=observe)


def clear_expired() -> None:
    with all_tenants():
        Upload.objects.filter(created_at__lt=timezone.now() - _LIFETIME).delete()
