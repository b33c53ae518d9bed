from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0004_evidence"),
    ]

    operations = [
        migrations.AddField(
            model_name="member",
            name="confirmed_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="member",
            name="deactivated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="user",
            name="is_operator",
            field=models.BooleanField(default=False),
        ),
    ]
