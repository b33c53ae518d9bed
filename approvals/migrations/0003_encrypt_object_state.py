"""An object's state moves out of the request, where it stood in clear, into its encrypted column.

It is kept twice: masked for the page, and as it was, because decisions were made on a digest that covers it.
"""

from django.db import migrations

from catalog.compiled.versioning import steps_in
from connectors.base import Outcome, Reply, text_block
from foundation.text.masking import MASK


def encrypt_state(apps, schema_editor):
    approvals, tools = apps.get_model("approvals", "Approval").objects, apps.get_model("catalog", "Tool").objects
    for key in list(approvals.values_list("pk", flat=True)):
        approval = approvals.get(pk=key)
        state = text = approval.request.pop("object_state", None)
        tool = tools.filter(tenant=approval.tenant_id, name=approval.request["tool"]).first()
        if state and tool and (names := [*tool.sensitive, *getattr(tool.version_reader, "sensitive", ())]):
            reply = Reply(Outcome.SUCCEEDED, content=[text_block(state)])
            # A state that was cut is no longer JSON, so its secrets cannot be found.
            is_cut = reply.document is None and state.endswith("…")
            text = MASK if is_cut else reply.without_places(list(map(steps_in, names))).text
        approval.object_state = {"text": text, "bound": {"object_state": state}}
        approval.save(update_fields=["request", "object_state"])


class Migration(migrations.Migration):
    dependencies = [("approvals", "0002_object_state_and_notices"), ("catalog", "0003_move_url_credentials")]

    operations = [migrations.RunPython(encrypt_state)]
