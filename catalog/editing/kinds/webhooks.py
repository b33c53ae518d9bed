"""Webhooks, where approvers are told of requests."""

from base64 import b64decode
from typing import Annotated, Any

from catalog.editing.kinds.base import Author, Kind, require_group
from catalog.editing.kinds.people import GroupNames
from catalog.editing.kinds.secrets import SecretSpec, same_origin, store_secret, without_variable
from catalog.formats.specs import Name, WebUrl, place, shaped
from connectors.models import Webhook
from foundation.problems import FieldPath, Invalid
from foundation.text.jsontext import JSON


class WebhookSpec(SecretSpec):
    name: Name
    format: Annotated[str, shaped("|".join(Webhook.Format.values), f"use {' or '.join(Webhook.Format.values)}")] = (
        "standard"
    )
    url: WebUrl = ""
    groups: GroupNames = []
    events: list[Annotated[str, shaped("|".join(Webhook.Event.values), f"use {', '.join(Webhook.Event.values)}")]] = []


class WebhookKind(Kind[Webhook, WebhookSpec]):
    name = "webhook"
    is_compiled = False
    columns = ("name", "format", "url", "groups", "events")
    model = Webhook
    spec = WebhookSpec

    def references(self, row: Webhook) -> JSON:
        return {"secret_env": row.secret_env or None}

    def for_admins(self, document: JSON) -> JSON:
        return without_variable(document)

    def hidden(self, row: Webhook) -> Any:
        return row.secret, row.url_secrets

    def secrets(self, row: Webhook) -> dict[FieldPath, bool]:
        return {("url" if row.format == "slack" else "secret",): row.has_secret}

    def required_groups(self, spec: WebhookSpec) -> list[str]:
        return spec.groups

    def store(self, row: Webhook, spec: WebhookSpec, by: Author) -> None:
        for index, group in enumerate(spec.groups):
            require_group(group, "groups", index)
        same_format = row.format == spec.format
        if spec.format == "slack":
            if spec.secret:
                raise Invalid.at("secret", message="a Slack webhook has only a url, which is kept as its secret")
            spec = spec.model_copy(update={"secret": spec.url or None, "url": ""})
            store_secret(row, spec, by, keep=same_format)
        elif not spec.url:
            raise Invalid.at("url", message="this is required")
        else:
            with place("secret"):
                _check_signing_secret(spec.secret)
            store_secret(row, spec, by, keep=same_format and same_origin(row.url, spec.url))
        super().store(row, spec.model_copy(update={"url": row.hide_credentials(spec.url)[0]}), by)


def _check_signing_secret(secret: str | None) -> None:
    try:
        usable = secret is None or len(b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("use whsec_ and 24 or more random bytes in base64, as from `openssl rand -base64 32`")
