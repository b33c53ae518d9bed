"""A description file: reading it, and following its references. None of them is ever fetched."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from jsonpointer import JsonPointerException, resolve_pointer
from yarl import URL

from catalog.formats import yamltext
from connectors.auth.credentials import Credential, credential_for
from connectors.http.mapping import PLACEHOLDER
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.net import outbound
from foundation.problems import Refused
from foundation.text.jsontext import JSON


class Unservable(Exception):
    """One operation cannot become a tool. The message says why."""


class Description:
    def __init__(self, source: bytes) -> None:
        root = None
        if len(source) <= yamltext.MAX_BYTES:
            with suppress(ValueError, RecursionError):
                root = yamltext.plain(json.loads(source))
        root = root or yamltext.load(source)
        version = str(root.get("openapi") or root.get("swagger")) if isinstance(root, dict) else ""
        if not version.startswith(("2", "3")):
            raise Refused(
                "This is not an OpenAPI 3 or Swagger 2 description: it has no `openapi` or `swagger` version."
            )
        if not isinstance(root.get("paths"), dict):
            raise Refused("This description has no `paths`, so it offers no operation.")
        self.root: JSON = root
        self.is_swagger = version.startswith("2")

    def target_of(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#"):
            raise Unservable(f"it refers to {reference!r}, outside this file, and such references are never fetched")
        try:
            return resolve_pointer(self.root, unquote(reference[1:]))
        except JsonPointerException:
            raise Unservable(f"it refers to {reference}, which is not in this file") from None

    def follow(self, node: Any) -> JSON:
        for _ in range(20):
            if not isinstance(node, dict):
                raise Unservable("a part of it is not a mapping")
            if "$ref" not in node:
                return node
            node = self.target_of(node["$ref"])
        raise Unservable("its references go round in a circle")

    def base_path(self, *holders: JSON) -> str:
        """The path of the nearest `servers` entry. The host is always the connection's."""
        if self.is_swagger:
            return str(self.root.get("basePath", "")).rstrip("/")
        server: JSON = next((holder["servers"][0] for holder in (*holders, self.root) if holder.get("servers")), {})
        url = PLACEHOLDER.sub(lambda name: str(server["variables"][name[1]]["default"]), server.get("url", ""))
        path = urlsplit(url).path.rstrip("/")
        return path if path.startswith("/") else ""


def fetch(url: str, connection: Connection, member_id: int | None) -> bytes:
    """The connection's credential goes along only to the connection's own origin."""

    async def get() -> outbound.Response:
        try:
            target = URL(url)
            is_own = target.origin() == URL(connection.url).origin()
        except ValueError:
            raise Refused("Write a full http:// or https:// URL.") from None
        needs_one = is_own and (member_id or not connection.is_per_user)
        credential = await credential_for(connection, member_id) if needs_one else Credential()
        limits: JSON = {"timeout": 30, "max_bytes": yamltext.MAX_BYTES + 1}
        address, egress = credential.added_to(str(target)), connection.egress_for(str(target))
        return await outbound.request("GET", address, headers=credential.headers, egress=egress, **limits)

    try:
        response = wait_for(get())
    except outbound.OutboundError as error:
        raise Refused(f"The description could not be fetched: {error}.") from None
    if not response.ok:
        raise Refused(f"The description's URL answered HTTP {response.status}. Redirects are not followed.")
    return response.body
