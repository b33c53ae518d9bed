"""Curated rows change only inside the editor, which gives each change its version, its event and a new revision."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from django.db import models
from django.db.models import signals
from django.dispatch import receiver

from audit import log

M = TypeVar("M", bound=models.Model)


class OutsideEditor(RuntimeError):
    """Code changed a curated row by itself. This is always a bug."""


class Edit(NamedTuple):
    by: str
    # The events that the editor appends when it is done.
    entries: list[log.Entry]


_edit: ContextVar[Edit | None] = ContextVar("edit", default=None)


@contextmanager
def storing(edit: Edit) -> Iterator[None]:
    """For `catalog.editing.editor` alone, around the statements that it accounts for."""
    token = _edit.set(edit)
    try:
        yield
    finally:
        _edit.reset(token)


def current_edit() -> Edit | None:
    return _edit.get()


def require_editor(model: Any, fields: Iterable[str] | None = None) -> None:
    """A curated model has `uncurated_fields`, which names those that may change freely."""
    free = getattr(model, "uncurated_fields", None)
    if free is not None and _edit.get() is None and not (fields and set(fields) <= set(free)):
        raise OutsideEditor(f"Change a {model._meta.verbose_name} with `catalog.editing.editor.editing`.")


class GuardedQuerySet(models.QuerySet[M]):
    """These two send no signal."""

    def bulk_create(self, objs: Iterable[M], *args: Any, **kwargs: Any) -> list[M]:
        require_editor(self.model)
        return super().bulk_create(objs, *args, **kwargs)

    def update(self, **values: Any) -> int:
        require_editor(self.model, values)
        return super().update(**values)


def _on_change(sender: Any, update_fields: Iterable[str] | None = None, **_: Any) -> None:
    require_editor(sender, update_fields)


@receiver(signals.class_prepared)
def _guard(sender: Any, **_: Any) -> None:
    if hasattr(sender, "uncurated_fields"):
        signals.pre_save.connect(_on_change, sender)
        signals.pre_delete.connect(_on_change, sender)


@receiver(signals.m2m_changed)
def _on_link(sender: Any, action: str, **_: Any) -> None:
    if action.startswith("pre_"):
        require_editor(sender._meta.auto_created)
