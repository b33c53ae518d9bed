from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("connectors", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="errors_have_no_effect",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="connection",
            name="url_secrets",
            field=foundation.fields.EncryptedField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="webhook",
            name="url_secrets",
            field=foundation.fields.EncryptedField(editable=False, null=True),
        ),
    ]
