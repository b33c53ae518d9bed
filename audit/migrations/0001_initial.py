from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="SigningKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seed", foundation.fields.EncryptedField()),
            ],
        ),
        migrations.CreateModel(
            name="Head",
            fields=[
                ("tenant", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("seq", models.BigIntegerField(default=0)),
                (
                    "hash",
                    models.CharField(
                        default="0000000000000000000000000000000000000000000000000000000000000000", max_length=64
                    ),
                ),
                ("dropped", models.BigIntegerField(default=0)),
                ("purged", models.BigIntegerField(default=0)),
            ],
            options={
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant", models.CharField(max_length=40)),
                ("seq", models.BigIntegerField(verbose_name="no.")),
                ("at", models.DateTimeField(verbose_name="time")),
                ("action", models.CharField(max_length=60)),
                ("actor", models.TextField()),
                ("client", models.TextField(verbose_name="OAuth client")),
                ("subject", models.TextField()),
                ("target", models.TextField()),
                ("operation", models.CharField(max_length=36)),
                ("outcome", models.CharField(max_length=30)),
                ("data", foundation.fields.JSONTextField(null=True)),
                ("data_hash", models.CharField(max_length=64)),
                ("prev", models.CharField(max_length=64, verbose_name="previous hash")),
                ("hash", models.CharField(max_length=64)),
            ],
            options={
                "verbose_name": "audit event",
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["tenant", "operation", "seq"], name="audit_event_operation"),
                    models.Index(fields=["tenant", "at"], name="audit_event_at"),
                    models.Index(fields=["tenant", "action", "at"], name="audit_event_action"),
                    models.Index(fields=["tenant", "actor", "at"], name="audit_event_actor"),
                    models.Index(fields=["tenant", "client", "at"], name="audit_event_client"),
                    models.Index(fields=["tenant", "subject", "at"], name="audit_event_subject"),
                    models.Index(fields=["tenant", "target", "at"], name="audit_event_target"),
                    models.Index(fields=["tenant", "outcome", "at"], name="audit_event_outcome"),
                ],
                "constraints": [models.UniqueConstraint(fields=("tenant", "seq"), name="audit_event_seq")],
            },
        ),
    ]
