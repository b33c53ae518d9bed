"""Saying what an action on several items did, and to which it did nothing."""

from collections.abc import Collection

from django.contrib import messages
from django.http import HttpRequest

from catalog.imports.offers import listed


def report(request: HttpRequest, asked: Collection[str], changed: Collection[str], *, done: str, skipped: str) -> None:
    """Both sentences have {} for the names."""
    if changed:
        messages.success(request, done.replace("{}", listed(sorted(changed)), 1))
    if others := sorted(set(asked).difference(changed)):
        messages.info(request, skipped.replace("{}", listed(others), 1))
