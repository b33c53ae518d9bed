from collections.abc import Iterable
from functools import cached_property

from django.db import models

from catalog.formats.templating import Template
from catalog.policy.policies import SharedPolicy
from connectors.models import Connection, HoldsUrls
from foundation.fields import EncryptedField, JSONTextField
from tenants.models import EVERYONE, Group, Named, User, Versioned
from tenants.scoping import TenantModel

OPERATION_KEY = "operation_key"
OPERATION_REASON = "operation_reason"
OBJECT_VERSION = "object_version"
OPERATION_STATUS = "operation_status"
SEARCH_TOOLS = "search_tools"
CALL_TOOL = "call_tool"
# A tenant may already have a tool of its own with one of these names, which then takes its place.
READ_RESULT = "read_result"
SUBMIT_PLAN = "submit_plan"
BUILT_IN_TOOLS = (OPERATION_STATUS, SEARCH_TOOLS, CALL_TOOL)
# What a toolset holds, by bundle section, with the column that names each.
ITEM_KEYS = {"tools": "name", "runbooks": "uri", "prompts": "name"}


class Runbook(Versioned):
    """A Markdown document that hosts read as an MCP resource."""

    uri = models.CharField("URI", max_length=255)
    title = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    mime_type = models.CharField(max_length=200, blank=True)
    text = models.TextField(blank=True)
    base64 = models.BooleanField(default=False)
    suggest = JSONTextField(default=dict)
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="runbooks")

    class Meta(Versioned.Meta):
        ordering = ["uri"]
        constraints = [models.UniqueConstraint(fields=["tenant", "uri"], name="catalog_runbook_uri")]

    def __str__(self) -> str:
        return self.uri

    @property
    def is_template(self) -> bool:
        return "{" in self.uri

    @cached_property
    def template(self) -> Template:
        return Template(self.text)


class Tool(Named, HoldsUrls):
    class Kind(models.TextChoices):
        READ = "read"
        WRITE = "write"

    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    kind = models.CharField(max_length=5, choices=Kind, default=Kind.WRITE)
    long_running = models.BooleanField(default=False)
    requires_task = models.BooleanField(default=False)

    # Where it runs: a request or an upstream tool on a connection, or a Python function.
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="tools")
    http = JSONTextField(null=True)
    mcp = models.CharField(max_length=200, blank=True)
    # For arguments that the MCP server calls something else: its name for each.
    mcp_arguments = JSONTextField(default=dict)
    annotations = JSONTextField(default=dict)
    python = models.CharField(max_length=200, blank=True)
    input_schema = JSONTextField(null=True)
    output_schema = JSONTextField(null=True)
    sensitive = JSONTextField(default=list)
    returns_secrets = models.BooleanField(default=False)
    fixed = JSONTextField(default=dict)
    ask = JSONTextField(default=dict)
    relay = JSONTextField(default=list)

    # How it is governed.
    rules = JSONTextField(default=list)
    target = models.TextField(blank=True)
    effect = models.TextField(blank=True)
    runbook = models.ForeignKey(Runbook, models.PROTECT, null=True, related_name="tools")
    version_reader = models.ForeignKey("self", models.PROTECT, null=True, related_name="reads_version_for")
    version_check = JSONTextField(null=True)
    # A read that shows approvers what the write would do, and the arguments for it.
    preview_reader = models.ForeignKey("self", models.PROTECT, null=True, related_name="previews")
    preview_arguments = JSONTextField(default=dict)
    # Set while only its title or description has changed since this version. Approvals stay bound to that one.
    unchanged_since = models.PositiveIntegerField(null=True)


class Policy(Named):
    """Rules for every tool that it matches, now or later. `catalog.policy.policies` says how."""

    description = models.TextField(blank=True)
    match = JSONTextField(default=dict)
    rules = JSONTextField(default=list)

    class Meta(Named.Meta):
        verbose_name_plural = "policies"

    @classmethod
    def compiled(cls) -> list[SharedPolicy]:
        return [SharedPolicy.of(row.name, row.match, row.rules) for row in cls.objects.all()]


class Prompt(Named):
    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    arguments = JSONTextField(default=list)
    template = models.TextField(blank=True)
    messages = JSONTextField(default=list)
    ask = JSONTextField(default=dict)
    suggest = JSONTextField(default=dict)
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="prompts")
    mcp = models.CharField(max_length=200, blank=True)


class Toolset(Named):
    """Exposes items to groups. Nothing is reachable until a toolset holds it."""

    description = models.TextField(blank=True)
    everyone = models.BooleanField(default=False)
    search = models.BooleanField(default=False)
    groups = models.ManyToManyField(Group, related_name="toolsets")
    tools = models.ManyToManyField(Tool, related_name="toolsets")
    runbooks = models.ManyToManyField(Runbook, related_name="toolsets")
    prompts = models.ManyToManyField(Prompt, related_name="toolsets")

    @classmethod
    def with_contents(cls) -> models.QuerySet["Toolset"]:
        return cls.objects.prefetch_related(
            "groups",
            models.Prefetch("tools", Tool.objects.only("name")),
            models.Prefetch("runbooks", Runbook.objects.only("uri")),
            models.Prefetch("prompts", Prompt.objects.only("name")),
        )

    @classmethod
    def holders(cls) -> dict[str, set[str]]:
        """The names of the toolsets that hold each tool."""
        holders: dict[str, set[str]] = {}
        for toolset, tool in cls.objects.filter(tools__isnull=False).values_list("name", "tools__name"):
            holders.setdefault(tool, set()).add(toolset)
        return holders

    @property
    def group_names(self) -> list[str]:
        return [*[EVERYONE] * self.everyone, *sorted(map(str, self.groups.all()))]

    def contents(self) -> dict[str, list[str]]:
        """The names of its groups and items, by bundle section."""
        return {"groups": self.group_names, **{section: sorted(self._keys(section)) for section in ITEM_KEYS}}

    def _keys(self, section: str) -> Iterable[str]:
        rows = getattr(self, section).all()
        if section in getattr(self, "_prefetched_objects_cache", ()):
            return map(str, rows)
        keys: Iterable[str] = rows.order_by().values_list(ITEM_KEYS[section], flat=True)
        return keys


class Version(TenantModel):
    """One state of a curated item, as its bundle document. A deletion is a version with no document."""

    kind = models.CharField(max_length=20)
    key = models.CharField(max_length=255)
    number = models.PositiveIntegerField()
    document = JSONTextField(null=True)
    author = models.CharField(max_length=254)
    via = models.CharField(max_length=20)
    at = models.DateTimeField(auto_now_add=True)
    # For a deletion: the id that the item's row had, and the toolsets that held it.
    row_id = models.BigIntegerField(null=True)
    held_in = JSONTextField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant", "kind", "key", "number"], name="catalog_version_number")
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key} v{self.number}"

    @property
    def kind_in_words(self) -> str:
        return self.kind.replace("_", " ")


class ImportedItem(TenantModel):
    """What a source said about an item when it was last imported. It tells the source's changes from an admin's."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=20)
    source = models.CharField(max_length=500)
    key = models.CharField(max_length=255)
    document = JSONTextField()
    # Toolsets that an import has put it in. If it is no longer there, an admin took it out.
    published_to = JSONTextField(default=list)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["connection", "kind", "source"], name="catalog_imported_once")]

    def __str__(self) -> str:
        return self.source


class DeclinedOffer(TenantModel):
    """Something that a source offers, and that an admin left unticked in an import."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=20)
    source = models.CharField(max_length=500)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["connection", "kind", "source"], name="catalog_declined_once")]

    def __str__(self) -> str:
        return self.source


class Pin(TenantModel):
    """The schema and hints that an MCP server had for a tool when they were last accepted."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="pins")
    # The tool's name on the server.
    source = models.CharField(max_length=200)
    accepted = JSONTextField()
    # Set once the server says something else. Until an admin accepts it, no tool with this source runs.
    offered = JSONTextField(null=True)
    held_at = models.DateTimeField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["connection", "source"], name="catalog_pin_once")]

    def __str__(self) -> str:
        return self.source


class ImportPreview(TenantModel):
    """The steps of an import that an admin is looking at."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    steps = JSONTextField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"import from {self.connection}"


class Upload(TenantModel):
    """A bundle that an admin is looking at. It may hold secrets."""

    source = EncryptedField()
    prune = models.BooleanField()
    # What it would change, and the tenant's revision for which that was worked out.
    preview = EncryptedField(null=True)
    revision = models.BigIntegerField(null=True)
    author = models.CharField(max_length=254)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"upload by {self.author}"


class EditJob(TenantModel):
    """An upload or an import that runs in the background."""

    id = models.UUIDField(primary_key=True)
    author = models.ForeignKey(User, models.CASCADE, related_name="+")
    task = models.CharField(max_length=40)
    title = models.CharField(max_length=200)
    given = EncryptedField()
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    # While it runs: when it counts as abandoned.
    due_at = models.DateTimeField(null=True)
    # For its author: messages, each a level and HTML; why it stopped, if it did; and the path to go on to.
    notes = JSONTextField(default=list)
    refusal = models.TextField(blank=True)
    onward = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.title


class ChangeSet(TenantModel):
    """An edit that waits for a second admin. It has the id of its approval, and is deleted when that ends."""

    id = models.UUIDField(primary_key=True)
    # How to make the edit again: a `catalog.editing.editor.Recipe`. It may hold secrets.
    recipe = EncryptedField()

    def __str__(self) -> str:
        return f"change {self.pk}"
