"""The database itself refuses to change an audit event, whoever asks.

The one change that it lets through empties `data`, and only where the chain already holds a purge that covers the event.
SQLite drops a table's triggers when a migration rebuilds it, so any later change to `Event` must create them again.
"""

from django.db import migrations

_KEPT = (
    "id",
    "tenant",
    "seq",
    "at",
    "action",
    "actor",
    "client",
    "subject",
    "target",
    "operation",
    "outcome",
    "data_hash",
    "prev",
    "hash",
)
_IS_PURGE = f"""NEW.data IS NULL AND {" AND ".join(f"NEW.{name} = OLD.{name}" for name in _KEPT)} AND OLD.seq <= coalesce((
    SELECT CAST(subject AS bigint) FROM audit_event WHERE tenant = OLD.tenant AND action = 'audit.purged'
    ORDER BY at DESC LIMIT 1), 0)"""
_ABORT = "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
_RAISE = "RAISE EXCEPTION 'the audit log is append-only' USING ERRCODE = 'integrity_constraint_violation'"
STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER audit_event_no_update BEFORE UPDATE ON audit_event WHEN ({_IS_PURGE}) IS NOT TRUE {_ABORT}",
        f"CREATE TRIGGER audit_event_no_delete BEFORE DELETE ON audit_event {_ABORT}",
        # INSERT OR REPLACE deletes the old row without firing the trigger above.
        f"""CREATE TRIGGER audit_event_no_replace BEFORE INSERT ON audit_event
            WHEN EXISTS (SELECT 1 FROM audit_event WHERE id = NEW.id)
              OR EXISTS (SELECT 1 FROM audit_event WHERE tenant = NEW.tenant AND seq = NEW.seq) {_ABORT}""",
    ],
    "postgresql": [
        f"CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {_RAISE}; END $$",
        f"""CREATE FUNCTION audit_only_purge() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
            BEGIN IF {_IS_PURGE} THEN RETURN NEW; END IF; {_RAISE}; END $$""",
        """CREATE TRIGGER audit_event_append_only BEFORE DELETE OR TRUNCATE ON audit_event
           FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()""",
        "CREATE TRIGGER audit_event_only_purge BEFORE UPDATE ON audit_event FOR EACH ROW EXECUTE FUNCTION audit_only_purge()",
        "ALTER TABLE audit_event ENABLE ALWAYS TRIGGER audit_event_append_only",
        "ALTER TABLE audit_event ENABLE ALWAYS TRIGGER audit_event_only_purge",
    ],
}


def create_triggers(apps, schema_editor):
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [migrations.RunPython(create_triggers)]
