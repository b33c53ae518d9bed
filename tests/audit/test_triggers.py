import pytest
from django.core.management import CommandError
from django.db import IntegrityError, connection

from audit import triggers
from audit.models import Event
from tests.support.processes import run_here


def test_missing_triggers_stop_the_worker_and_the_check_until_migrate_restores_them(acme):
    with connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        cursor.execute(
            "DROP TRIGGER audit_event_no_update" if is_sqlite else "ALTER TABLE audit_event DISABLE TRIGGER USER"
        )
    try:
        for command in ("serve", "worker", "check"):
            with pytest.raises(CommandError, match="Run `signalbox migrate` to restore them"):
                run_here(command)
    finally:
        run_here("migrate")
    assert triggers.missing() == []
    with acme.scope(), pytest.raises(IntegrityError, match="append-only"):
        Event.objects.update(actor="someone else")
