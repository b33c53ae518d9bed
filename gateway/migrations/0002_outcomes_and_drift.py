import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_object_state_and_notices"),
        ("connectors", "0002_url_credentials_and_errors"),
        ("gateway", "0001_initial"),
        ("tenants", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DriftCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("used_at", models.DateTimeField()),
                ("checked_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="operation",
            name="postponements",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="operation",
            name="reported_error",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="operation",
            name="sent_version",
            field=foundation.fields.EncryptedField(null=True),
        ),
        migrations.AlterField(
            model_name="operation",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending_approval", "Waiting"),
                    ("running", "Running"),
                    ("succeeded", "Succeeded"),
                    ("accepted", "Accepted"),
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
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("status", "unknown")), fields=["actor", "tool"], name="operation_unknown"
            ),
        ),
        migrations.AddField(
            model_name="driftcheck",
            name="connection",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="connectors.connection"
            ),
        ),
        migrations.AddField(
            model_name="driftcheck",
            name="member",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="tenants.member"
            ),
        ),
        migrations.AddField(
            model_name="driftcheck",
            name="tenant",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
            ),
        ),
        migrations.AddIndex(
            model_name="driftcheck",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="drift_check_due"
            ),
        ),
    ]
