"""The database itself refuses to change an audit event, whoever asks.

SQLite drops a table's triggers when a migration rebuilds it, so any later change to `Event` must create them again.
"""

from django.db import migrations

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER audit_event_no_update BEFORE UPDATE ON audit_event {_REFUSE}",
        f"CREATE TRIGGER audit_event_no_delete BEFORE DELETE ON audit_event {_REFUSE}",
        # INSERT OR REPLACE deletes the old row without firing the trigger above.
        f"""CREATE TRIGGER audit_event_no_replace BEFORE INSERT ON audit_event
            WHEN EXISTS (SELECT 1 FROM audit_event WHERE id = NEW.id)
              OR EXISTS (SELECT 1 FROM audit_event WHERE tenant = NEW.tenant AND seq = NEW.seq) {_REFUSE}""",
    ],
    "postgresql": [
        """CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN RAISE EXCEPTION 'the audit log is append-only' USING ERRCODE = 'integrity_constraint_violation'; END $$""",
        """CREATE TRIGGER audit_event_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_event
           FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()""",
        "ALTER TABLE audit_event ENABLE ALWAYS TRIGGER audit_event_append_only",
    ],
}


def create_triggers(apps, schema_editor):
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [migrations.RunPython(create_triggers)]
