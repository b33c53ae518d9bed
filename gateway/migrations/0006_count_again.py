"""Failed operations are no longer among a bucket's errors, so the worker counts the last days' events again."""

from datetime import timedelta

from django.db import migrations
from django.utils import timezone


def count_again(apps, schema_editor):
    Event, cursors = apps.get_model("audit", "Event"), apps.get_model("gateway", "MetricCursor")._base_manager
    apps.get_model("gateway", "MetricBucket")._base_manager.all().delete()
    for cursor in cursors.all():
        older = Event._base_manager.filter(tenant=cursor.tenant_id, at__lt=timezone.now() - timedelta(days=8))
        last = older.order_by("-at").values_list("seq", flat=True).first() or 0
        cursors.filter(pk=cursor.pk).update(seq=min(cursor.seq, last))


class Migration(migrations.Migration):
    dependencies = [("gateway", "0005_policies_plans_and_reviews"), ("audit", "0005_results_and_search")]

    operations = [migrations.RunPython(count_again)]
