from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("connectors", "0006_evidence"),
    ]

    operations = [
        migrations.AddField(
            model_name="identityprovider",
            name="confirm_within",
            field=models.CharField(default="24h", max_length=20),
        ),
        migrations.AddField(
            model_name="identityprovider",
            name="is_proven",
            field=models.BooleanField(default=True),
        ),
    ]
