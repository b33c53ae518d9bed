from django.db import migrations, models


def start_at_the_revision(apps, schema_editor):
    apps.get_model("tenants", "Tenant")._base_manager.update(catalog_revision=models.F("revision"))


class Migration(migrations.Migration):
    dependencies = [("tenants", "0001_initial")]

    operations = [
        migrations.AddField("tenant", "catalog_revision", models.BigIntegerField(default=0, editable=False)),
        migrations.RunPython(start_at_the_revision, migrations.RunPython.noop),
    ]
