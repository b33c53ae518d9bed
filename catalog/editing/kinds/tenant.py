from ipaddress import ip_network
from typing import Annotated

from django.db.models import QuerySet
from pydantic import AfterValidator, Field

from audit.actions import Action
from catalog.editing.kinds.base import Author, Kind
from catalog.formats.specs import Line, Name, Spec, duration, place, shaped
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON
from tenants.models import Tenant
from tenants.signals import sign_in_changing

# The keys that only the operator may set, each with the value that clears it.
OPERATOR_KEYS: JSON = {"suspended": False, "private_networks": [], "python_tools": [], "limits": {}, "retention": ""}
_SWITCHES = {"writes_stopped", "stopped_tools"}


_CLIENT = r"unverified|tokens|token:\d+|(dcr|app|svc)_\w+|https://[!-~]{1,247}|[a-z0-9-]+(\.[a-z0-9-]+)+"
_CLIENT_ADVICE = "write a client ID, a lower-case host name such as claude.ai, `unverified` or `tokens`"
ClientEntries = Annotated[list[Annotated[str, shaped(_CLIENT, _CLIENT_ADVICE)]], Field(max_length=500)]


Most = Annotated[int, Field(ge=1)] | None


class ToolLimits(Spec):
    calls_per_minute: Most = None
    concurrent_calls: Most = None


class Limits(ToolLimits):
    actor_calls_per_minute: Most = None
    actor_concurrent_calls: Most = None
    # For each tool, unless it has limits of its own under `tools`.
    tool_calls_per_minute: Most = None
    tool_concurrent_calls: Most = None
    tools: dict[Name, ToolLimits] | None = None


class TenantSpec(Spec):
    slug: Annotated[str, shaped(r"[a-z0-9][a-z0-9_-]{0,39}", "use up to 40 lower-case letters, digits and hyphens")]
    name: Annotated[Line, Field(max_length=100)] = ""
    require_second_factor: bool = False
    require_fresh_signin: bool = False
    require_signed_approvals: bool = False
    review_changes: bool = True
    allowed_clients: ClientEntries = []
    blocked_clients: ClientEntries = []
    writes_stopped: bool = False
    stopped_tools: list[Name] = []
    suspended: bool = False
    private_networks: list[Annotated[str, AfterValidator(lambda text: str(ip_network(text)))]] = []
    python_tools: list[Name] = []
    limits: Limits | None = None
    # No shorter than a task's lifetime, so that no result is purged while a host may still ask for it.
    retention: Annotated[str, duration("10d", "36500d", or_empty=True)] = ""


class TenantKind(Kind[Tenant, TenantSpec]):
    """A key that the document leaves out keeps its value, so an admin's edit cannot undo the operator's."""

    name = "tenant"
    key = "slug"
    columns = tuple(name for name in TenantSpec.model_fields if name != "limits")
    model = Tenant
    spec = TenantSpec

    def rows(self) -> QuerySet[Tenant]:
        return Tenant.objects.filter(slug=current_tenant())

    def for_admins(self, document: JSON) -> JSON:
        """With the defaults spelled out, since here a missing key would not bring its default back."""
        return TenantSpec.model_validate(document).model_dump(exclude=set(OPERATOR_KEYS))

    def for_later(self, document: JSON) -> JSON:
        """Without the stop switches, so that an old file or version does not start again what was stopped since."""
        return {key: value for key, value in document.items() if key not in _SWITCHES}

    def references(self, row: Tenant) -> dict[str, object]:
        return {"limits": row.limits or None}

    def further_actions(self, before: JSON | None, after: JSON | None) -> list[Action]:
        """The worker reads this switch from the sealed log too, and a purge leaves an event's action."""
        was, now = (bool(document and document.get("require_signed_approvals")) for document in (before, after))
        return [] if was == now else [Action.SIGNATURES_REQUIRED if now else Action.SIGNATURES_WAIVED]

    def store(self, row: Tenant, spec: TenantSpec, by: Author) -> None:
        if spec.slug != current_tenant():
            raise ValueError(f"this is for the tenant {spec.slug!r}, but you are in {current_tenant()!r}")
        stopped_before, required_before = row.stops, row.require_second_factor
        given = spec.model_dump(exclude_unset=True, exclude_none=True)
        for name, value in given.items():
            if name in OPERATOR_KEYS:
                by.require_operator(name)
            setattr(row, name, value)
        row.last_stops |= dict.fromkeys(row.stops - stopped_before, row.revision)
        row.name = row.name or row.slug
        row.save()
        if row.require_second_factor and not required_before and by.is_admin:
            with place("require_second_factor"):
                sign_in_changing.send(None)
