from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("gateway", "0002_outcomes_and_drift")]

    operations = [
        migrations.RenameModel("Tally", "MetricBucket"),
        migrations.RenameModel("TallyMark", "MetricCursor"),
    ]
