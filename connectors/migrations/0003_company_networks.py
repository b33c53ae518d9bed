from django.db import migrations, models

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("connectors", "0002_url_credentials_and_errors"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="ca",
            field=models.TextField(blank=True, verbose_name="certificate authority"),
        ),
        migrations.AddField(
            model_name="connection",
            name="client_certificate",
            field=foundation.fields.JSONTextField(null=True),
        ),
        migrations.AddField(
            model_name="connection",
            name="headers",
            field=foundation.fields.JSONTextField(default=dict),
        ),
        migrations.AddField(
            model_name="connection",
            name="other_secrets",
            field=foundation.fields.EncryptedField(editable=False, null=True),
        ),
    ]
