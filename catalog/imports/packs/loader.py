"""Reading a pack, and filling in its tenant, its connection and who gets it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from catalog.formats import yamltext
from foundation.problems import Invalid, NotFound
from foundation.text.jsontext import JSON

# Neither is valid, so a bundle that still has one cannot be applied.
TENANT_PLACEHOLDER, URL_PLACEHOLDER = "__TENANT__", "__URL__"
# Short enough that each tool's name fits the 40 characters that every host takes.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,15}")


@dataclass(frozen=True)
class Pack:
    name: str
    contents: JSON

    @property
    def description(self) -> str:
        return str(self.contents["toolsets"][0]["description"])

    def first_tool(self, name: str) -> str:
        """A read that takes no arguments, so that it can test the connection."""
        return str(self._renamed(self.contents["tools"][0]["name"], name))

    def bundle(self, tenant: str, connection: JSON, *, name: str = "", groups: Sequence[str] = ()) -> JSON:
        """It only adds items. `name` replaces the pack's own in each of them, as for a second cluster."""
        if name and not _NAME.fullmatch(name):
            raise Invalid.at(
                "name", message="use up to 16 lower-case letters, digits and underscores, from a letter on"
            )
        bundle: JSON = self._renamed(self.contents, name or self.name)
        bundle["tenant"]["slug"] = tenant
        bundle["connections"][0] |= connection
        if url := connection.get("url"):
            # Each tool's path begins with the API's own, such as /api/v2, which people also put in the URL.
            api_path = "/".join(self.contents["tools"][0]["http"]["path"].split("/")[:3])
            bundle["connections"][0]["url"] = url.rstrip("/").removesuffix(api_path)
        bundle["toolsets"][0] |= {"groups": list(groups)} if groups else {}
        return bundle

    def update(self, tenant: str, *, name: str = "") -> JSON:
        """A bundle that replaces all but its connection and its toolset, which says who gets it."""
        bundle = self.bundle(tenant, {}, name=name)
        return {key: value for key, value in bundle.items() if key not in ("overwrite", "connections", "toolsets")}

    def _renamed(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: self._renamed(item, name) for key, item in value.items()}
        if isinstance(value, list):
            return [self._renamed(item, name) for item in value]
        # In the names of tools and prompts, in a runbook's URI, and as a whole name or the start of a target.
        own_name = rf"\b{self.name}(?=_)|(?<=runbook://){self.name}|^{self.name}(?=/|$)"
        return re.sub(own_name, name, value) if isinstance(value, str) else value


def names() -> list[str]:
    return sorted(
        file.name.removesuffix(".yaml") for file in files(__package__).iterdir() if file.name.endswith(".yaml")
    )


@cache
def load(name: str) -> Pack:
    if name not in names():
        raise NotFound(f"There is no pack {name!r}. The packs are: {', '.join(names())}.")
    return Pack(name, yamltext.load(files(__package__).joinpath(f"{name}.yaml").read_bytes()))


def connection_settings(
    url: str, *, secret: JSON, username: str, ca: str, certificate: str, key: str, owner: str
) -> JSON:
    """A connection's keys, without those that are empty. `secret` has `secret` or `secret_env`, or nothing."""
    scheme = {"type": "basic", "username": username} if username else {"type": "bearer"}
    if username and not secret:
        raise Invalid.at("username", message="a user name needs its password, given as the token")
    if bool(certificate) != bool(key):
        raise Invalid.at("key" if certificate else "certificate", message="give both the certificate and its key")
    identity = certificate and {"certificate": certificate, "secret": key}
    settings = {
        "url": url,
        "owner": owner,
        "auth": secret and scheme | secret,
        "ca": ca,
        "client_certificate": identity,
    }
    return {name: value for name, value in settings.items() if value}
