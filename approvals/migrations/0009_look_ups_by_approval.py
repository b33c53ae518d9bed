from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0008_brief")]

    operations = [
        migrations.AddIndex("addressee", models.Index(fields=["tenant", "approval", "group"], name="addressee_of")),
        migrations.AddIndex("decision", models.Index(fields=["tenant", "approval", "user"], name="decision_of")),
    ]
