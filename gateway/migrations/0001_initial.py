import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("connectors", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Health",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ok", models.BooleanField()),
                ("detail", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="health", to="connectors.connection"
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
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seconds", models.PositiveIntegerField()),
                ("start", models.DateTimeField()),
                ("calls", models.PositiveIntegerField(default=0)),
                ("errors", models.PositiveIntegerField(default=0)),
                ("durations", foundation.fields.JSONTextField(default=dict)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "seconds", "start"), name="tally_once")],
            },
        ),
        migrations.CreateModel(
            name="TallyMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField(default=0)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="tally_mark_once")],
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("key", models.TextField(verbose_name="operation key")),
                ("client_id", models.CharField(max_length=255)),
                ("client_name", models.CharField(max_length=255, verbose_name="client")),
                ("toolset", models.CharField(blank=True, max_length=64)),
                ("traceparent", models.CharField(max_length=55)),
                ("tool", models.CharField(max_length=64)),
                ("tool_version", models.PositiveIntegerField()),
                ("definition", foundation.fields.JSONTextField()),
                ("is_write", models.BooleanField()),
                ("rule", foundation.fields.JSONTextField()),
                ("target", models.TextField(blank=True)),
                ("effect", models.TextField(blank=True)),
                ("masked_arguments", foundation.fields.JSONTextField()),
                ("arguments", foundation.fields.EncryptedField(null=True)),
                ("arguments_mac", models.CharField(max_length=64)),
                ("mac_key", foundation.fields.EncryptedField()),
                ("object_version", foundation.fields.JSONTextField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending_approval", "Waiting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("unknown", "Unknown"),
                            ("stale", "Stale"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=20,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("result", foundation.fields.EncryptedField(null=True)),
                ("progress", models.TextField(blank=True)),
                ("questions", foundation.fields.JSONTextField(default=dict)),
                ("answers", foundation.fields.EncryptedField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="requested")),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("lease", models.UUIDField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True, verbose_name="sent")),
                ("revision", models.BigIntegerField()),
                (
                    "actor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "approval",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="operation",
                        to="approvals.approval",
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
                ("purged", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="operation_due"
                    ),
                    models.Index(fields=["tenant", "-created_at"], name="operation_recent"),
                    models.Index(fields=["status", "tenant", "-created_at"], name="operation_status"),
                    models.Index(
                        condition=models.Q(("result__isnull", False)), fields=["created_at"], name="operation_result"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("key", "actor", "tenant"), name="operation_key_once")],
            },
        ),
    ]
