"""The kinds of item in a bundle."""

from typing import Any

from catalog.kinds.base import Kind
from catalog.kinds.connections import ConnectionKind, WebhookKind
from catalog.kinds.content import PromptKind, RunbookKind
from catalog.kinds.identity import IdentityProviderKind, ServiceAccountKind
from catalog.kinds.people import GroupKind, MemberKind
from catalog.kinds.tenant import TenantKind
from catalog.kinds.tools import ToolKind
from catalog.kinds.toolsets import ToolsetKind

TENANT = TenantKind()
GROUPS = GroupKind()
MEMBERS = MemberKind()
SERVICE_ACCOUNTS = ServiceAccountKind()
IDENTITY_PROVIDERS = IdentityProviderKind()
CONNECTIONS = ConnectionKind()
WEBHOOKS = WebhookKind()
RUNBOOKS = RunbookKind()
TOOLS = ToolKind()
PROMPTS = PromptKind()
TOOLSETS = ToolsetKind()

# Each refers only to those before it.
SECTIONS: tuple[Kind[Any, Any], ...] = (
    GROUPS,
    MEMBERS,
    SERVICE_ACCOUNTS,
    IDENTITY_PROVIDERS,
    CONNECTIONS,
    WEBHOOKS,
    RUNBOOKS,
    TOOLS,
    PROMPTS,
    TOOLSETS,
)
