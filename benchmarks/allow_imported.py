"""Lets every imported tool run at once and with no version read, and prints a token and each tool's request."""

import json
import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "platform_core.settings"
django.setup()

from benchmarks.seed import oauth_token
from catalog.editing.editor import editing
from catalog.editing.kinds import TOOLS
from catalog.editing.kinds.base import OPERATOR
from catalog.models import ImportedItem
from foundation.scope import tenant_scope
from tenants.actors import actors


def main(slug: str) -> None:
    with tenant_scope(slug), editing(OPERATOR) as editor:
        documents = {row.name: TOOLS.document(row) for row in TOOLS.rows()}
        for document in (document for document in documents.values() if document["kind"] == "write"):
            editor.put(TOOLS, document | {"rules": [{"then": "allow"}], "version": None})
        tools = {
            source: {key: documents[name][key] for key in ("name", "http")}
            for source, name in ImportedItem.objects.values_list("source", "key")
        }
        print(json.dumps({"tools": tools, "token": oauth_token(slug, next(iter(actors())).member_id)}))


if __name__ == "__main__":
    main(sys.argv[1])
