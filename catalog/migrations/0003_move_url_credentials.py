"""Credentials that were stored inside URLs move to encrypted columns, and leave the items' histories.

No item gets a new version: each still does what it did, so requests that are waiting still run.
"""

from django.db import migrations
from yarl import URL

from foundation.text import urlsecrets


def _hidden(url, found, scope=""):
    url, secrets = urlsecrets.hide(url, {}, scope=scope)
    found.update(secrets)
    return url


def _connection(document, found):
    """Returns the document without its credentials, and the secret of its new `auth`, if it has one."""
    document, secret = dict(document), None
    if not document.get("auth") and (taken := urlsecrets.take_parameter(document.get("url", ""))):
        document["url"], name, secret = taken
        document["auth"] = {"type": "query", "name": name}
    if document.get("url"):
        document["url"] = _hidden(document["url"], found)
    if (document.get("auth") or {}).get("token_url"):
        document["auth"] = document["auth"] | {"token_url": _hidden(document["auth"]["token_url"], found)}
    return document, secret


def move_credentials(apps, schema_editor):
    for row in apps.get_model("connectors", "Connection").objects.all():
        found = {}
        document, secret = _connection({"url": row.url, "auth": row.auth}, found)
        row.url, row.auth, row.url_secrets, row.secret = (
            document["url"],
            document["auth"],
            found or None,
            secret or row.secret,
        )
        row.save()
    for row in apps.get_model("connectors", "Webhook").objects.all():
        found = {}
        row.url, row.url_secrets = _hidden(row.url, found), found or None
        row.save()
    for row in apps.get_model("catalog", "Tool").objects.filter(http__isnull=False).select_related("connection"):
        found = {}
        row.http["path"] = _hidden(row.http["path"], found, str(URL(row.connection.url).origin()))
        if found:
            row.url_secrets = found
            row.save()
    versions = apps.get_model("catalog", "Version").objects.filter(document__isnull=False)
    for version in versions.filter(kind__in=["connection", "webhook", "tool"]).iterator():
        document = _connection(version.document, {})[0] if version.kind == "connection" else dict(version.document)
        if version.kind == "webhook" and "url" in document:
            document["url"] = _hidden(document["url"], {})
        if "http" in document:
            document["http"] = document["http"] | {"path": _hidden(document["http"]["path"], {})}
        if document != version.document:
            versions.filter(pk=version.pk).update(document=document)


def nest_dotted_names(apps, schema_editor):
    """`send_as: metadata.resourceVersion` went into a JSON body as one flat key, which services ignore."""
    for row in apps.get_model("catalog", "Tool").objects.filter(http__isnull=False, version_check__isnull=False):
        name, http = row.version_check.get("send_as", ""), row.http
        is_json = (http.get("body") or ("none" if http["method"] in ("GET", "DELETE") else "json")) == "json"
        is_placed = name in {**http.get("parameters", {}), **(row.input_schema or {}).get("properties", {})}
        if "." in name and is_json and not is_placed and f"{{{name}}}" not in http["path"]:
            row.version_check["send_as"] = "/" + name.replace(".", "/")
            row.save()


class Migration(migrations.Migration):
    dependencies = [("catalog", "0002_pins_and_url_credentials")]

    operations = [migrations.RunPython(move_credentials), migrations.RunPython(nest_dotted_names)]
