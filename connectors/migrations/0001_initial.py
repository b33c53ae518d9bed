import django.db.models.deletion
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("secret", foundation.fields.EncryptedField(editable=False, null=True)),
                ("secret_env", models.CharField(blank=True, editable=False, max_length=100)),
                ("type", models.CharField(default="http", max_length=10)),
                ("url", models.TextField(verbose_name="URL")),
                ("command", foundation.fields.JSONTextField(default=list)),
                ("pass_env", foundation.fields.JSONTextField(default=list)),
                ("timeout", models.CharField(max_length=20)),
                ("auth", foundation.fields.JSONTextField(null=True)),
                ("honours_idempotency_key", models.BooleanField(default=False, verbose_name="honours Idempotency-Key")),
                ("relay", foundation.fields.JSONTextField(default=list)),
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
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="IdentityProvider",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("secret", foundation.fields.EncryptedField(editable=False, null=True)),
                ("secret_env", models.CharField(blank=True, editable=False, max_length=100)),
                ("issuer", models.TextField()),
                ("client_id", models.CharField(max_length=200, verbose_name="client ID")),
                ("scopes", models.CharField(max_length=200)),
                ("groups_claim", models.CharField(max_length=200)),
                ("groups", foundation.fields.JSONTextField(default=dict)),
                ("roles", foundation.fields.JSONTextField(default=dict)),
                ("create_members", models.BooleanField(default=False)),
                ("enforces_second_factor", models.BooleanField(default=False)),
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
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="UpstreamGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("audience", models.CharField(max_length=64)),
                ("tokens", foundation.fields.EncryptedField()),
                ("renewals", models.PositiveIntegerField(default=0)),
                ("renewing_until", models.DateTimeField(null=True)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="connectors.connection"
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.member"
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
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("secret", foundation.fields.EncryptedField(editable=False, null=True)),
                ("secret_env", models.CharField(blank=True, editable=False, max_length=100)),
                ("format", models.CharField(choices=[("standard", "Standard"), ("slack", "Slack")], max_length=10)),
                ("url", models.TextField(blank=True, verbose_name="URL")),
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
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="connectors_connection_name"),
        ),
        migrations.AddConstraint(
            model_name="identityprovider",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="connectors_identityprovider_name"),
        ),
        migrations.AddConstraint(
            model_name="upstreamgrant",
            constraint=models.UniqueConstraint(fields=("connection", "member"), name="grant_once_per_member"),
        ),
        migrations.AddConstraint(
            model_name="upstreamgrant",
            constraint=models.UniqueConstraint(
                condition=models.Q(("member", None)),
                fields=("connection", "audience"),
                name="grant_once_per_connection",
            ),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="connectors_webhook_name"),
        ),
    ]
