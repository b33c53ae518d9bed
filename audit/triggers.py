"""The database triggers that make the audit log append-only. Migrations define them."""

from importlib import import_module

from django.db import connection

_EXPECTED = {
    "sqlite": {"audit_event_no_update", "audit_event_no_delete", "audit_event_no_replace"},
    "postgresql": {"audit_event_append_only", "audit_event_only_purge"},
}
_ACTIVE = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'audit_event'",
    "postgresql": "SELECT tgname FROM pg_trigger WHERE tgrelid = 'audit_event'::regclass AND tgenabled = 'A'",
}


def missing() -> list[str]:
    """Those that were dropped or disabled."""
    with connection.cursor() as cursor:
        cursor.execute(_ACTIVE[connection.vendor])
        return sorted(_EXPECTED[connection.vendor] - {name for (name,) in cursor.fetchall()})


def restore() -> None:
    with connection.schema_editor() as editor:
        import_module("audit.migrations.0005_results_and_search").create_triggers(editor)
