from django.db import migrations

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [("approvals", "0007_evidence")]

    operations = [migrations.AddField("approval", "brief", foundation.fields.JSONTextField(null=True))]
