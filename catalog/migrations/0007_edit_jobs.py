import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0006_evidence"),
        ("connectors", "0007_provider_confirmation"),
        ("tenants", "0005_operators_and_deactivation"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="preview",
            field=foundation.fields.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="revision",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="held_in",
            field=foundation.fields.JSONTextField(null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="row_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="EditJob",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("task", models.CharField(max_length=40)),
                ("title", models.CharField(max_length=200)),
                ("given", foundation.fields.EncryptedField()),
                ("done", models.PositiveIntegerField(default=0)),
                ("total", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("notes", foundation.fields.JSONTextField(default=list)),
                ("refusal", models.TextField(blank=True)),
                ("onward", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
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
            },
        ),
        migrations.CreateModel(
            name="DeclinedOffer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("source", models.CharField(max_length=500)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="connectors.connection"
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
                "constraints": [
                    models.UniqueConstraint(fields=("connection", "kind", "source"), name="catalog_declined_once")
                ],
            },
        ),
    ]
