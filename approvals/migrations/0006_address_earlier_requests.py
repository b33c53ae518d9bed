from django.db import migrations


def address(apps, schema_editor):
    """Each earlier request was for one group, and each earlier notification about one asked for a decision."""
    Approval, Addressee = (apps.get_model("approvals", name) for name in ("Approval", "Addressee"))
    requests = Approval.objects.filter(quorum__gt=0).values_list("tenant_id", "pk", "approvers")
    rows = (Addressee(tenant_id=tenant, approval_id=key, need=0, group=group) for tenant, key, group in requests)
    Addressee.objects.bulk_create(rows, batch_size=500)
    notifications = apps.get_model("approvals", "Notification").objects
    notifications.filter(approval__isnull=False).update(type="approval.requested")


class Migration(migrations.Migration):
    dependencies = [("approvals", "0005_policies_plans_and_reviews")]
    operations = [migrations.RunPython(address, migrations.RunPython.noop)]
