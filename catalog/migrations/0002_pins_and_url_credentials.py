import django.db.models.deletion
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0001_initial"),
        ("connectors", "0002_url_credentials_and_errors"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="tool",
            name="url_secrets",
            field=foundation.fields.EncryptedField(editable=False, null=True),
        ),
        migrations.CreateModel(
            name="Pin",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=200)),
                ("accepted", foundation.fields.JSONTextField()),
                ("offered", foundation.fields.JSONTextField(null=True)),
                ("held_at", models.DateTimeField(null=True)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pins", to="connectors.connection"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("connection", "source"), name="catalog_pin_once")],
            },
        ),
    ]
