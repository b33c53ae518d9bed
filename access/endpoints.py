"""The endpoints that a token can be issued for. Each has one canonical path."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from foundation.net import origin

MCP_SCOPE = "mcp"
API_SCOPE = "api"
METADATA_PATH = "/.well-known/oauth-protected-resource"

_MCP_PATH = re.compile(r"(?:/mcp|/t/(?P<tenant>[a-z0-9_-]{1,40})/mcp(?:/(?P<toolset>\w[\w.-]{0,63}))?)/?", re.ASCII)


@dataclass(frozen=True)
class Endpoint:
    # Empty for /mcp, where the token says which tenant was chosen at consent.
    tenant: str = ""
    toolset: str = ""
    scope: str = MCP_SCOPE

    @classmethod
    def api(cls, tenant: str) -> "Endpoint":
        return cls(tenant, scope=API_SCOPE)

    @classmethod
    def at(cls, path: str) -> "Endpoint | None":
        return _at(path) if len(path) < 200 else None

    @classmethod
    def named_by(cls, resource: str) -> "Endpoint | None":
        """The MCP endpoint that an OAuth `resource` names, if it names one."""
        try:
            url = urlsplit(resource)
        except ValueError:
            return None
        is_ours = origin.is_ours(f"{url.scheme}://{url.netloc}") and not url.query and "#" not in resource
        return cls.at(url.path) if is_ours else None

    @cached_property
    def path(self) -> str:
        if self.scope == API_SCOPE:
            return f"/api/v1/t/{self.tenant}"
        return f"/t/{self.tenant}/mcp/{self.toolset}".rstrip("/") if self.tenant else "/mcp"

    @property
    def url(self) -> str:
        return origin.absolute(self.path)


@lru_cache(maxsize=4096)
def _at(path: str) -> Endpoint | None:
    match = _MCP_PATH.fullmatch(path)
    return Endpoint(match["tenant"] or "", match["toolset"] or "") if match else None
