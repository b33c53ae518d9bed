from django.db import migrations

import foundation.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_move_url_credentials"),
    ]

    operations = [
        migrations.AddField(
            model_name="tool",
            name="fixed",
            field=foundation.fields.JSONTextField(default=dict),
        ),
        migrations.AddField(
            model_name="tool",
            name="mcp_arguments",
            field=foundation.fields.JSONTextField(default=dict),
        ),
    ]
