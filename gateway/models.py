import uuid
from datetime import timedelta
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from approvals.models import Approval
from connectors.models import Connection
from foundation.fields import EncryptedField, JSONTextField
from foundation.net.origin import absolute
from tenants.models import Member, User
from tenants.scoping import TenantModel

# How long an operation can be read as a task, and its result is kept. It is longer than the longest approval (7 days)
# and the longest run (1 day) together.
TASK_LIFETIME = timedelta(days=10)


class Status(models.TextChoices):
    PENDING = "pending_approval", "Waiting"
    # A step of a plan, before its turn.
    PLANNED = "planned"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    ACCEPTED = "accepted"
    FAILED = "failed"
    UNKNOWN = "unknown"
    STALE = "stale"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    # A step that an approver struck out, or whose plan ended before its turn.
    SKIPPED = "skipped"


# The operations that still need something from a worker or a person.
UNSETTLED = (Status.PENDING, Status.PLANNED, Status.RUNNING, Status.UNKNOWN)


class Operation(TenantModel):
    """A write, a plan or a long-running read. `gateway.operations.transitions` has its changes of state."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    actor = models.ForeignKey(User, models.PROTECT, related_name="+")
    key = models.TextField("operation key")
    client_id = models.CharField(max_length=255)
    client_name = models.CharField("client", max_length=255)
    # The connected host that asked, which may since have been revoked.
    host_id = models.BigIntegerField(null=True)
    toolset = models.CharField(max_length=64, blank=True)
    traceparent = models.CharField(max_length=55)

    # What was asked for. None of it changes, except that the full arguments are erased once the outcome is known.
    tool = models.CharField(max_length=64)
    tool_version = models.PositiveIntegerField()
    definition = JSONTextField()
    is_write = models.BooleanField()
    rule = JSONTextField()
    target = models.TextField(blank=True)
    effect = models.TextField(blank=True)
    masked_arguments = JSONTextField()
    arguments = EncryptedField(null=True)
    # An HMAC of the full arguments. Its key is secret, or a short PIN could be found by trying them all.
    arguments_mac = models.CharField(max_length=64)
    mac_key = EncryptedField()
    object_version = JSONTextField(null=True)
    approval = models.OneToOneField(Approval, models.PROTECT, null=True, related_name="operation")
    # If a rule reads the object: the parts that it reads, as JSON text. They are erased with the arguments.
    object_parts = EncryptedField(null=True)
    # A plan sends nothing itself. Its steps do, in the order of their numbers, under its approval.
    is_plan = models.BooleanField(default=False)
    plan = models.ForeignKey("self", models.CASCADE, null=True, related_name="steps", db_index=False)
    step = models.PositiveSmallIntegerField(null=True)

    # How far it has come.
    status = models.CharField(max_length=20, choices=Status)
    detail = models.TextField(blank=True)
    result = EncryptedField(null=True)
    # For an unknown outcome: the service answered with an error. Otherwise its reply was lost.
    reported_error = models.BooleanField(default=False)
    progress = models.TextField(blank=True)
    questions = JSONTextField(default=dict)
    answers = EncryptedField(null=True)
    created_at = models.DateTimeField("requested", auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)
    # Retention has erased its arguments and result. The key stays, so it still cannot run twice.
    purged = models.BooleanField(default=False)

    # When a worker must next look: at the expiry, at once after quorum, or when the lease runs out.
    due_at = models.DateTimeField(null=True)
    lease = models.UUIDField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    # How often it was postponed after an attempt that certainly had no effect.
    postponements = models.PositiveIntegerField(default=0)
    # Committed before a write leaves. From then on, it may have had its effect.
    sent_at = models.DateTimeField("sent", null=True)
    # The service's own version, as it was sent. A resend must be the same request.
    sent_version = EncryptedField(null=True)
    # For a step whose object an earlier step has changed: the version that this left it at.
    version_now = JSONTextField(null=True)
    # While the service's own job is followed: its `url`, when to give up, and how often it was asked about.
    job = EncryptedField(null=True)
    # The tenant's revision when a waiting operation was last found to be still valid.
    revision = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["key", "actor", "tenant"], name="operation_key_once")]
        indexes = [
            models.Index(fields=["due_at"], name="operation_due", condition=models.Q(due_at__isnull=False)),
            models.Index(fields=["tenant", "-created_at"], name="operation_recent"),
            models.Index(fields=["status", "tenant", "-created_at"], name="operation_status"),
            models.Index(fields=["actor", "tool"], name="operation_unknown", condition=models.Q(status="unknown")),
            models.Index(fields=["created_at"], name="operation_result", condition=models.Q(result__isnull=False)),
            models.Index(fields=["plan", "step"], name="operation_step", condition=models.Q(plan__isnull=False)),
        ]

    def __str__(self) -> str:
        return self.effect

    @property
    def is_open(self) -> bool:
        return self.status in (Status.PENDING, Status.PLANNED, Status.RUNNING)

    @property
    def covering_approval(self) -> Approval | None:
        """Its own, or its plan's."""
        return self.plan.approval if self.plan else self.approval

    @property
    def expected_version(self) -> Any:
        return self.version_now if self.plan_id and self.version_now is not None else self.object_version

    @property
    def can_be_cancelled(self) -> bool:
        """A write that may have been sent cannot be cancelled. A step is cancelled with its plan."""
        return self.is_open and not (self.is_write and self.sent_at) and not self.plan_id

    @property
    def is_due(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()

    @property
    def awaits_requester(self) -> bool:
        return self.status == Status.PENDING and self.approval is not None and self.approval.awaits_requester

    @property
    def url(self) -> str:
        return absolute(reverse("operation", args=[self.tenant_id, self.pk]))


class MetricBucket(TenantModel):
    """The calls of one minute or one hour, counted from the audit log."""

    seconds = models.PositiveIntegerField()
    start = models.DateTimeField()
    calls = models.PositiveIntegerField(default=0)
    errors = models.PositiveIntegerField(default=0)
    # How many calls fell into each step of `statistics.DURATIONS`.
    durations = JSONTextField(default=dict)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "seconds", "start"], name="tally_once")]

    def __str__(self) -> str:
        return f"{self.calls} calls from {self.start}"


class MetricCursor(TenantModel):
    """The last audit event that is counted."""

    seq = models.BigIntegerField(default=0)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant"], name="tally_mark_once")]

    def __str__(self) -> str:
        return f"counted to #{self.seq}"


class Health(TenantModel):
    """How a connection did when it was last used or tested."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="health")
    ok = models.BooleanField()
    detail = models.TextField(blank=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return "healthy" if self.ok else "failing"


class DriftCheck(TenantModel):
    """When an MCP server's tools were last compared with their pins."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="+")
    # Who used it last. If each person has their own account there, the worker lists with theirs.
    member = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    used_at = models.DateTimeField()
    checked_at = models.DateTimeField(null=True)
    # Empty while the connection is not in use.
    due_at = models.DateTimeField(null=True)

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["due_at"], name="drift_check_due", condition=models.Q(due_at__isnull=False))]

    def __str__(self) -> str:
        return f"check of {self.connection}"


class CutResult(TenantModel):
    """The whole text of a read's result that was too long to give at once. An operation keeps its own."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    actor = models.ForeignKey(User, models.CASCADE, related_name="+")
    tool = models.CharField(max_length=64)
    text = EncryptedField()
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"result of {self.tool}"


class Heartbeat(models.Model):
    """When a worker was last heard from."""

    worker = models.CharField(max_length=300, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.worker
