import django.db.models.deletion
from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="object_state",
            field=foundation.fields.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="notification",
            name="notice",
            field=foundation.fields.JSONTextField(null=True),
        ),
        migrations.AlterField(
            model_name="notification",
            name="approval",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="notifications",
                to="approvals.approval",
            ),
        ),
    ]
