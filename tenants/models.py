from collections.abc import Iterable
from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import make_password
from django.db import models

from foundation.fields import JSONTextField
from foundation.net.outbound import EgressPolicy
from tenants.clients import is_admitted
from tenants.curation import GuardedQuerySet
from tenants.scoping import TenantModel

EVERYONE = "everyone"
ALL_WRITES = "*"
# A service account's address ends in this. The .invalid domain can never receive mail.
SERVICE_DOMAIN = "service.invalid"


class Role(models.TextChoices):
    ADMIN = "admin"
    APPROVER = "approver"
    AUDITOR = "auditor"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())

    def for_email(self, email: str) -> "User":
        """The user with this address, created without a password if there is none."""
        return self.get_or_create(email=email.strip().lower(), defaults={"password": make_password(None)})[0]


class User(AbstractBaseUser):  # type: ignore[django-manager-missing]
    """An identity. It belongs to no tenant, so no tenant's admin can edit it."""

    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    # They may open the operator's pages. Only the command line sets it.
    is_operator = models.BooleanField(default=False)

    USERNAME_FIELD = EMAIL_FIELD = "email"

    objects: ClassVar[UserManager] = UserManager()


class Tenant(models.Model):
    # The slug is in URLs, token audiences and the audit chain. It never changes, so it serves as the key.
    slug = models.SlugField(primary_key=True, max_length=40)
    name = models.CharField(max_length=100)
    version = models.PositiveIntegerField(default=0, editable=False)
    revision = models.BigIntegerField(default=0, editable=False, help_text="Goes up with any change in the tenant.")
    # See `tenants.revisions`.
    catalog_revision = models.BigIntegerField(default=0, editable=False)

    require_second_factor = models.BooleanField(default=False)
    require_fresh_signin = models.BooleanField(default=False)
    require_signed_approvals = models.BooleanField(default=False)
    review_changes = models.BooleanField(default=True)
    allowed_clients = JSONTextField(default=list)
    blocked_clients = JSONTextField(default=list)
    # The stop switches are here and not on the tools, so that applying or restoring a tool does not undo one.
    writes_stopped = models.BooleanField(default=False)
    stopped_tools = JSONTextField(default=list)
    # For each tool that was ever stopped, and under ALL_WRITES, the last revision before its latest stop.
    last_stops = JSONTextField(default=dict)

    # Only the operator sets these.
    suspended = models.BooleanField(default=False)
    private_networks = JSONTextField(default=list)
    python_tools = JSONTextField(default=list)
    limits = JSONTextField(default=dict)
    retention = models.CharField(max_length=20, blank=True)

    # Set by `tenants_of`, for one user.
    is_joined = True
    uncurated_fields = ("revision", "catalog_revision")

    objects = GuardedQuerySet["Tenant"].as_manager()

    class Meta:
        verbose_name = "tenant"
        verbose_name_plural = "settings"

    def __str__(self) -> str:
        return self.name

    def admits(self, client_id: str) -> bool:
        return is_admitted(client_id, allowed=self.allowed_clients, blocked=self.blocked_clients)

    @property
    def stops(self) -> set[str]:
        return {*self.stopped_tools, *[ALL_WRITES] * self.writes_stopped}

    def stop_on(self, tools: Iterable[str], *, is_write: bool, since: int | None = None) -> str | None:
        """The switch that stops a call of these tools: ALL_WRITES or a tool's name.

        With `since`, a switch also counts if it was on at any time after that revision.
        """
        if not self.last_stops:
            return None
        stops = self.stops
        for name in (*[ALL_WRITES] * is_write, *tools):
            if name in stops or (since is not None and self.last_stops.get(name, -1) >= since):
                return name
        return None

    @property
    def egress(self) -> EgressPolicy:
        return EgressPolicy(self.slug, tuple(self.private_networks))


class Versioned(TenantModel):
    """Something that admins curate. `catalog.editing.editor` numbers its versions and keeps each one."""

    version = models.PositiveIntegerField(default=0, editable=False)

    uncurated_fields: ClassVar[tuple[str, ...]] = ()

    class Meta(TenantModel.Meta):
        abstract = True


class Named(Versioned):
    name = models.CharField(max_length=64)

    class Meta(Versioned.Meta):
        abstract = True
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="%(app_label)s_%(class)s_name")]

    def __str__(self) -> str:
        return self.name


class Group(Named):
    """A set of members. `everyone` is built in and has no row."""


class Member(Versioned):
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    is_admin = models.BooleanField("admin", default=False)
    is_approver = models.BooleanField("approver", default=False)
    is_auditor = models.BooleanField("auditor", default=False)
    groups = models.ManyToManyField(Group, related_name="members")
    # False while only an admin has said so: the person has yet to enter the tenant or to connect a host to it.
    has_joined = models.BooleanField(default=True)
    # They keep their roles and groups, but have no access.
    deactivated = models.BooleanField(default=False)
    # For someone who uses single sign-on: when their tokens stop working, unless the provider confirms them again.
    confirmed_until = models.DateTimeField(null=True)
    # Set for a service account: the person who answers for it.
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    uncurated_fields = ("has_joined", "confirmed_until")

    class Meta(Versioned.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="tenants_member_user")]

    def __str__(self) -> str:
        return self.user.email

    @property
    def roles(self) -> list[str]:
        return [role for role in Role.values if getattr(self, f"is_{role}")]


class ServiceAccount(Member):
    class Meta:
        proxy = True
