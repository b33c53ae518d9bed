"""The kinds of item in a bundle."""

from typing import Any

from catalog.editing.kinds.base import Kind
from catalog.editing.kinds.connections import ConnectionKind
from catalog.editing.kinds.content import PromptKind, RunbookKind
from catalog.editing.kinds.identity import IdentityProviderKind, ServiceAccountKind
from catalog.editing.kinds.people import GroupKind, MemberKind
from catalog.editing.kinds.policies import PolicyKind
from catalog.editing.kinds.tenant import TenantKind
from catalog.editing.kinds.tools import ToolKind
from catalog.editing.kinds.toolsets import ToolsetKind
from catalog.editing.kinds.webhooks import WebhookKind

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
POLICIES = PolicyKind()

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
    POLICIES,
)
KINDS = {kind.name: kind for kind in (TENANT, *SECTIONS)}
