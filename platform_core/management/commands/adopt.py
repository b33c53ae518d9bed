from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, connections, models, transaction
from django.db.migrations.recorder import MigrationRecorder

from audit.models import SigningKey
from foundation.db import sql
from foundation.fields import JSONTextField
from foundation.problems import Refused
from platform_core import startup
from platform_core.management.base import SignalboxCommand
from tenants.models import Tenant, User

_SOURCE = "source"
# `migrate` fills these itself, and Signalbox refers to none of their rows.
_LEFT_OUT = ("admin", "auth", "contenttypes")


class Command(SignalboxCommand):
    help = "Copies a stopped installation's SQLite database into the empty PostgreSQL database at DATABASE_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        if sql.is_sqlite():
            raise Refused("Set DATABASE_URL to the PostgreSQL database, and run `signalbox migrate` first.")
        if not file.is_file():
            raise Refused(f"{file}: there is no such file.")
        if Tenant.objects.exists() or User.objects.exists():
            raise Refused("This PostgreSQL database is in use already. Give an empty one, so that nothing is lost.")
        source = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": file}}
        connections.settings[_SOURCE] = connections.configure_settings(source)["default"]
        theirs, ours = (set(MigrationRecorder(connections[name]).applied_migrations()) for name in (_SOURCE, "default"))
        if theirs != ours:
            names = ", ".join(sorted({app for app, _ in theirs ^ ours}))
            raise Refused(f"The two differ in {names}. Run `signalbox migrate` on both, with the same SIGNALBOX_APPS.")
        every_model = apps.get_models(include_auto_created=True)
        copied = [
            m for m in every_model if m._meta.managed and not m._meta.proxy and m._meta.app_label not in _LEFT_OUT
        ]
        with transaction.atomic(using=_SOURCE), transaction.atomic(), connection.cursor() as cursor:
            SigningKey.objects.all().delete()
            rows = sum(_copy(model, cursor) for model in copied)
            for statement in connection.ops.sequence_reset_sql(no_style(), copied):
                cursor.execute(statement)
            startup.require_matching_keys()
        self.say(f"Copied {rows:,} rows. The SQLite file is unchanged; never serve from it again.")


def _copy(model: type[models.Model], cursor: Any) -> int:
    fields, count = model._meta.local_concrete_fields, 0
    # JSON and secrets go across as the text that is stored, so that every hash still holds.
    as_text = {field for field in fields if isinstance(field, JSONTextField)}
    columns = [
        models.ExpressionWrapper(models.F(f.attname), models.TextField()) if f in as_text else f.attname for f in fields
    ]
    names = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    with cursor.copy(f"COPY {connection.ops.quote_name(model._meta.db_table)} ({names}) FROM STDIN") as copy:
        # A bare queryset, since this crosses every tenant.
        for row in models.QuerySet(model, using=_SOURCE).order_by().values_list(*columns).iterator():
            pairs = zip(fields, row, strict=True)
            copy.write_row([value if f in as_text else f.get_db_prep_save(value, connection) for f, value in pairs])
            count += 1
    return count
