"""Seals, and the sealing of the history that is already there.

History is sealed as it is found, and only once: while the signing key is still under the general cipher. So someone who
makes this migration look unapplied needs a copy of the key from before it, or must put another key in its place.
"""

import secrets
from importlib import import_module

from django.db import migrations, models
from django.utils import timezone

import audit.models
from audit import chain
from audit.seals import Sealer
from foundation.keys import storage_cipher

_APPEND_ONLY = import_module("audit.migrations.0002_append_only")
# A receipt follows the chain to the next seal, so this bounds its cost.
_EVERY = 1000


def seal_history(apps, schema_editor):
    Event, Head, SigningKey = (apps.get_model("audit", name) for name in ("Event", "Head", "SigningKey"))
    execute, vendor = schema_editor.execute, schema_editor.connection.vendor
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SELECT seed FROM audit_signingkey WHERE id = 1")
        stored = cursor.fetchone()
    seed = storage_cipher().decrypt(stored[0]).decode().strip('"') if stored else secrets.token_hex(32)
    sealer = Sealer(secrets.token_bytes(32))
    execute("DELETE FROM audit_signingkey")
    SigningKey.objects.create(pk=1, seed=seed, seal_key=sealer.key.hex())

    if vendor == "sqlite":
        execute("DROP TRIGGER IF EXISTS audit_event_no_update")
    else:
        execute("ALTER TABLE audit_event DISABLE TRIGGER USER")
    for head in Head.objects.all() if stored else ():
        events = Event.objects.filter(tenant=head.tenant)
        for seq in range(_EVERY, head.seq + 1, _EVERY):
            for hashed in events.filter(seq=seq).values_list("hash", flat=True):
                events.filter(seq=seq).update(seal=sealer.of_event(hashed))
        end = sealer.end(head.tenant, head.seq, head.hash)
        # A chain with an event past its head is broken, and has no room for this one.
        if not events.filter(seq=head.seq + 1).exists():
            draft = chain.draft(head.tenant, "audit.sealed", {}, subject=str(head.seq))
            [event], end = sealer.extend(end, [draft], chain.timestamp(timezone.now()))
            Event.objects.create(**event | {"data": models.Value(event["data"], models.TextField())})
        Head.objects.filter(pk=head.pk).update(**end._asdict())

    create_triggers(schema_editor)
    if vendor == "postgresql":
        execute("DROP FUNCTION audit_append")


def create_triggers(schema_editor):
    """In place of any that are there."""
    vendor = schema_editor.connection.vendor
    is_purge = f"{_APPEND_ONLY._IS_PURGE} AND coalesce(NEW.seal, '') = coalesce(OLD.seal, '')"
    for statement in _APPEND_ONLY.STATEMENTS[vendor]:
        if statement.startswith("CREATE TRIGGER"):
            table = " ON audit_event" if vendor == "postgresql" else ""
            schema_editor.execute(f"DROP TRIGGER IF EXISTS {statement.split()[2]}{table}")
        statement = statement.replace(_APPEND_ONLY._IS_PURGE, is_purge)
        schema_editor.execute(statement.replace("CREATE FUNCTION", "CREATE OR REPLACE FUNCTION"))


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_append_function")]

    operations = [
        # Nullable, so that SQLite adds it in place and keeps the table's triggers.
        migrations.AddField("event", "seal", models.CharField(max_length=32, null=True)),
        migrations.AddField("head", "seal", models.CharField(default="", max_length=32)),
        migrations.AlterField("signingkey", "seed", audit.models.AuditKeyField()),
        migrations.AddField("signingkey", "seal_key", audit.models.AuditKeyField(null=True)),
        migrations.RunPython(seal_history),
    ]
