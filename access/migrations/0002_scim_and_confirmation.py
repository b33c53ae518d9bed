import uuid
from datetime import timedelta

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import foundation.fields


def set_first_deadlines(apps, schema_editor):
    """Those who already use single sign-on count as confirmed at the upgrade."""
    providers = apps.get_model("connectors", "IdentityProvider").objects
    has_provider = models.Exists(providers.filter(tenant=models.OuterRef("tenant"), issuer=models.OuterRef("issuer")))
    bound = apps.get_model("access", "ExternalIdentity").objects.filter(has_provider).values("member")
    deadline = django.utils.timezone.now() + timedelta(hours=24)
    apps.get_model("tenants", "Member").objects.filter(pk__in=bound).update(confirmed_until=deadline)


class Migration(migrations.Migration):
    dependencies = [
        ("connectors", "0007_provider_confirmation"),
        ("access", "0001_initial"),
        ("tenants", "0005_operators_and_deactivation"),
    ]

    operations = [
        migrations.AddField(
            model_name="externalidentity",
            name="confirmed_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="externalidentity",
            name="due_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="externalidentity",
            name="names_second_factor",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="externalidentity",
            name="problem",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="externalidentity",
            name="refresh_token",
            field=foundation.fields.EncryptedField(null=True),
        ),
        migrations.CreateModel(
            name="ScimToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("checksum", models.CharField(max_length=64, unique=True)),
                ("made_by", models.CharField(max_length=254)),
                ("used_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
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
            name="ScimUser",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=255)),
                ("external_id", models.CharField(blank=True, db_index=True, max_length=255)),
                ("attributes", foundation.fields.JSONTextField(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("address", models.CharField(max_length=254, null=True)),
                ("is_active", models.BooleanField(default=True)),
                ("granted", foundation.fields.JSONTextField(default=dict)),
                ("is_due", models.BooleanField(db_index=True, default=True)),
                ("is_held", models.BooleanField(default=False)),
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
            name="ScimGroup",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=255)),
                ("external_id", models.CharField(blank=True, db_index=True, max_length=255)),
                ("attributes", foundation.fields.JSONTextField(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("group", models.CharField(max_length=64)),
                (
                    "tenant",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                ("users", models.ManyToManyField(related_name="groups", to="access.scimuser")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddConstraint(
            model_name="scimuser",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="access_scimuser_name"),
        ),
        migrations.AddConstraint(
            model_name="scimuser",
            constraint=models.UniqueConstraint(fields=("tenant", "address"), name="access_scimuser_address"),
        ),
        migrations.AddConstraint(
            model_name="scimgroup",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="access_scimgroup_name"),
        ),
        migrations.RunPython(set_first_deadlines, migrations.RunPython.noop),
    ]
