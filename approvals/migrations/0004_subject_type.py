from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0003_encrypt_object_state")]

    operations = [
        migrations.AddField(
            "approval", "subject_type", models.CharField(default="operation", max_length=20), preserve_default=False
        ),
    ]
