import django.db.models.deletion
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("connectors", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ImportPreview",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("steps", foundation.fields.JSONTextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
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
            },
        ),
        migrations.CreateModel(
            name="Prompt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("title", models.CharField(blank=True, max_length=200)),
                ("description", models.TextField(blank=True)),
                ("arguments", foundation.fields.JSONTextField(default=list)),
                ("template", models.TextField(blank=True)),
                ("messages", foundation.fields.JSONTextField(default=list)),
                ("ask", foundation.fields.JSONTextField(default=dict)),
                ("suggest", foundation.fields.JSONTextField(default=dict)),
                ("mcp", models.CharField(blank=True, max_length=200)),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="prompts",
                        to="connectors.connection",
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
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Runbook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("uri", models.CharField(max_length=255, verbose_name="URI")),
                ("title", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True)),
                ("mime_type", models.CharField(blank=True, max_length=200)),
                ("text", models.TextField(blank=True)),
                ("base64", models.BooleanField(default=False)),
                ("suggest", foundation.fields.JSONTextField(default=dict)),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runbooks",
                        to="connectors.connection",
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
                "ordering": ["uri"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("title", models.CharField(blank=True, max_length=200)),
                ("description", models.TextField(blank=True)),
                (
                    "kind",
                    models.CharField(choices=[("read", "Read"), ("write", "Write")], default="write", max_length=5),
                ),
                ("long_running", models.BooleanField(default=False)),
                ("requires_task", models.BooleanField(default=False)),
                ("http", foundation.fields.JSONTextField(null=True)),
                ("mcp", models.CharField(blank=True, max_length=200)),
                ("annotations", foundation.fields.JSONTextField(default=dict)),
                ("python", models.CharField(blank=True, max_length=200)),
                ("input_schema", foundation.fields.JSONTextField(null=True)),
                ("output_schema", foundation.fields.JSONTextField(null=True)),
                ("sensitive", foundation.fields.JSONTextField(default=list)),
                ("ask", foundation.fields.JSONTextField(default=dict)),
                ("relay", foundation.fields.JSONTextField(default=list)),
                ("rules", foundation.fields.JSONTextField(default=list)),
                ("target", models.TextField(blank=True)),
                ("effect", models.TextField(blank=True)),
                ("version_check", foundation.fields.JSONTextField(null=True)),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tools",
                        to="connectors.connection",
                    ),
                ),
                (
                    "runbook",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tools",
                        to="catalog.runbook",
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
                (
                    "version_reader",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reads_version_for",
                        to="catalog.tool",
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
            name="Toolset",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("description", models.TextField(blank=True)),
                ("everyone", models.BooleanField(default=False)),
                ("search", models.BooleanField(default=False)),
                ("groups", models.ManyToManyField(related_name="toolsets", to="tenants.group")),
                ("prompts", models.ManyToManyField(related_name="toolsets", to="catalog.prompt")),
                ("runbooks", models.ManyToManyField(related_name="toolsets", to="catalog.runbook")),
                (
                    "tenant",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                ("tools", models.ManyToManyField(related_name="toolsets", to="catalog.tool")),
            ],
            options={
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("key", models.CharField(max_length=255)),
                ("number", models.PositiveIntegerField()),
                ("document", foundation.fields.JSONTextField(null=True)),
                ("author", models.CharField(max_length=254)),
                ("via", models.CharField(max_length=20)),
                ("at", models.DateTimeField(auto_now_add=True)),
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
            name="ImportedItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("source", models.CharField(max_length=500)),
                ("key", models.CharField(max_length=255)),
                ("document", foundation.fields.JSONTextField()),
                ("published_to", foundation.fields.JSONTextField(default=list)),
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
                    models.UniqueConstraint(fields=("connection", "kind", "source"), name="catalog_imported_once")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="prompt",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="catalog_prompt_name"),
        ),
        migrations.AddConstraint(
            model_name="runbook",
            constraint=models.UniqueConstraint(fields=("tenant", "uri"), name="catalog_runbook_uri"),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="catalog_tool_name"),
        ),
        migrations.AddConstraint(
            model_name="toolset",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="catalog_toolset_name"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(
                fields=("tenant", "kind", "key", "number"), name="catalog_version_number"
            ),
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", foundation.fields.EncryptedField()),
                ("prune", models.BooleanField()),
                ("author", models.CharField(max_length=254)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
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
    ]
