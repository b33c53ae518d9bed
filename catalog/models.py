from django.db import models

from connectors.models import Connection
from foundation.fields import JSONTextField
from tenants.models import Group, Named, Versioned
from tenants.scoping import TenantModel

OPERATION_KEY = "operation_key"
OPERATION_REASON = "operation_reason"
OPERATION_STATUS = "operation_status"


class Runbook(Versioned):
    """A Markdown document that hosts read as an MCP resource."""

    uri = models.CharField("URI", max_length=255)
    title = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    text = models.TextField()

    class Meta(Versioned.Meta):
        ordering = ["uri"]
        constraints = [models.UniqueConstraint(fields=["tenant", "uri"], name="catalog_runbook_uri")]

    def __str__(self) -> str:
        return self.uri


class Tool(Named):
    class Kind(models.TextChoices):
        READ = "read"
        WRITE = "write"

    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    kind = models.CharField(max_length=5, choices=Kind, default=Kind.WRITE)
    long_running = models.BooleanField(default=False)

    # Where it runs: a request on a connection, or a Python function.
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="tools")
    http = JSONTextField(null=True)
    python = models.CharField(max_length=200, blank=True)
    input_schema = JSONTextField(null=True)
    sensitive = JSONTextField(default=list)

    # How it is governed.
    rules = JSONTextField(default=list)
    target = models.TextField(blank=True)
    effect = models.TextField(blank=True)
    runbook = models.ForeignKey(Runbook, models.PROTECT, null=True, related_name="tools")
    version_reader = models.ForeignKey("self", models.PROTECT, null=True, related_name="reads_version_for")
    version_check = JSONTextField(null=True)


class Prompt(Named):
    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    arguments = JSONTextField(default=list)
    template = models.TextField()


class Toolset(Named):
    """Exposes items to groups. Nothing is reachable until a toolset holds it."""

    description = models.TextField(blank=True)
    everyone = models.BooleanField(default=False)
    groups = models.ManyToManyField(Group, related_name="toolsets")
    tools = models.ManyToManyField(Tool, related_name="toolsets")
    runbooks = models.ManyToManyField(Runbook, related_name="toolsets")
    prompts = models.ManyToManyField(Prompt, related_name="toolsets")


class Version(TenantModel):
    """One state of a curated item, as its bundle document. A deletion is a version with no document."""

    kind = models.CharField(max_length=20)
    key = models.CharField(max_length=255)
    number = models.PositiveIntegerField()
    document = JSONTextField(null=True)
    author = models.CharField(max_length=254)
    via = models.CharField(max_length=20)
    at = models.DateTimeField(auto_now_add=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant", "kind", "key", "number"], name="catalog_version_number")
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key} v{self.number}"
