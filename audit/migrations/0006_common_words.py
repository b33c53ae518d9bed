"""The search index keeps common words apart, and places beside their words. The worker lists each block again."""

from django.db import migrations, models


def list_again(apps, schema_editor):
    schema_editor.execute("DELETE FROM audit_searchblock")


class Migration(migrations.Migration):
    dependencies = [("audit", "0005_results_and_search")]

    operations = [
        migrations.RunPython(list_again),
        migrations.RemoveField("searchblock", "places"),
        migrations.AddField("searchblock", "common", models.TextField(default="")),
        migrations.AddField("searchblock", "bitmaps", models.BinaryField(default=b"")),
    ]
