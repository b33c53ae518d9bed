"""Kept results, targets that a purge can erase, the search index and the worker's progress."""

from importlib import import_module

from django.db import migrations, models

import foundation.fields

_APPEND_ONLY = import_module("audit.migrations.0002_append_only")
_IS_PURGE = (
    _APPEND_ONLY._IS_PURGE.replace(
        "NEW.target = OLD.target", "NEW.target = (CASE WHEN OLD.target_hash IS NULL THEN OLD.target ELSE '' END)"
    )
    + " AND NEW.result IS NULL"
    + "".join(f" AND coalesce(NEW.{name}, '') = coalesce(OLD.{name}, '')" for name in ("seal", "target_hash"))
)


def create_triggers(schema_editor):
    """In place of any that are there. `audit.triggers` uses this too."""
    vendor = schema_editor.connection.vendor
    for statement in _APPEND_ONLY.STATEMENTS[vendor]:
        if statement.startswith("CREATE TRIGGER"):
            table = " ON audit_event" if vendor == "postgresql" else ""
            schema_editor.execute(f"DROP TRIGGER IF EXISTS {statement.split()[2]}{table}")
        statement = statement.replace(_APPEND_ONLY._IS_PURGE, _IS_PURGE)
        schema_editor.execute(statement.replace("CREATE FUNCTION", "CREATE OR REPLACE FUNCTION"))


def finish(apps, schema_editor):
    create_triggers(schema_editor)
    if schema_editor.connection.vendor == "postgresql":
        # Unpacking the words would take longer than searching them, and what is encrypted does not compress.
        schema_editor.execute("ALTER TABLE audit_searchblock ALTER words SET STORAGE EXTERNAL")
        schema_editor.execute("ALTER TABLE audit_event ALTER result SET STORAGE EXTERNAL")


class Migration(migrations.Migration):
    dependencies = [("audit", "0004_seals")]

    operations = [
        # Nullable, so that SQLite adds them in place.
        migrations.AddField("event", "result", models.TextField(null=True)),
        migrations.AddField("event", "target_hash", models.CharField(max_length=64, null=True)),
        migrations.CreateModel(
            name="SearchBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant", models.CharField(max_length=40)),
                ("number", models.BigIntegerField()),
                ("words", models.TextField()),
                ("places", models.TextField()),
            ],
            options={
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("tenant", "number"), name="audit_search_block_once")],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("tenant", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("state", foundation.fields.JSONTextField()),
                ("seal", models.CharField(max_length=32)),
                ("problem", models.TextField(blank=True)),
                ("checked_at", models.DateTimeField(null=True)),
            ],
            options={"base_manager_name": "objects"},
        ),
        migrations.RunPython(finish),
    ]
