import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("is_active", models.BooleanField(default=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
            ],
            options={
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("slug", models.SlugField(max_length=40, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=100)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "revision",
                    models.BigIntegerField(
                        default=0, editable=False, help_text="Goes up with any change in the tenant."
                    ),
                ),
                ("require_second_factor", models.BooleanField(default=False)),
                ("require_fresh_signin", models.BooleanField(default=False)),
                ("allowed_clients", foundation.fields.JSONTextField(default=list)),
                ("blocked_clients", foundation.fields.JSONTextField(default=list)),
                ("writes_stopped", models.BooleanField(default=False)),
                ("stopped_tools", foundation.fields.JSONTextField(default=list)),
                ("last_stops", foundation.fields.JSONTextField(default=dict)),
                ("suspended", models.BooleanField(default=False)),
                ("private_networks", foundation.fields.JSONTextField(default=list)),
                ("python_tools", foundation.fields.JSONTextField(default=list)),
                ("limits", foundation.fields.JSONTextField(default=dict)),
                ("retention", models.CharField(blank=True, max_length=20)),
            ],
            options={
                "verbose_name": "tenant",
                "verbose_name_plural": "settings",
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("is_admin", models.BooleanField(default=False, verbose_name="admin")),
                ("is_approver", models.BooleanField(default=False, verbose_name="approver")),
                ("is_auditor", models.BooleanField(default=False, verbose_name="auditor")),
                ("has_joined", models.BooleanField(default=True)),
                ("groups", models.ManyToManyField(related_name="members", to="tenants.group")),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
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
            name="ServiceAccount",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("tenants.member",),
        ),
        migrations.AddField(
            model_name="group",
            name="tenant",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("tenant", "user"), name="tenants_member_user"),
        ),
        migrations.AddConstraint(
            model_name="group",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="tenants_group_name"),
        ),
    ]
