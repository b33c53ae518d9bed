import uuid
from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone
from oauth2_provider import models as toolkit

from access.oauth import redirects
from foundation.fields import EncryptedField, JSONTextField
from tenants.models import Member, Tenant, User
from tenants.scoping import TenantModel


class Client(toolkit.AbstractApplication):
    """An OAuth client. One that registered itself belongs to no tenant, and holds no rights of its own."""

    # The tenant that registered it, and the only one where it works.
    home = models.ForeignKey(Tenant, models.PROTECT, null=True, related_name="+")
    # For client credentials. `user` is then the owner who made them.
    service_account = models.ForeignKey(Member, models.CASCADE, null=True, related_name="+")
    auth_methods = JSONTextField(default=list)
    jwks = JSONTextField(null=True)
    jwks_uri = models.TextField(blank=True)
    # For a metadata document: when the last good copy becomes too old, and why the last fetch failed.
    usable_until = models.DateTimeField(null=True)
    fetch_error = models.TextField("problem with its document", blank=True)

    class Meta:
        verbose_name = "OAuth client"

    @property
    def verified_host(self) -> str | None:
        """The host that vouches for this client by publishing its metadata document."""
        is_document = self.registration_source == self.RegistrationSource.CIMD
        return urlsplit(self.client_id).netloc if is_document else None

    @property
    def provenance(self) -> str:
        own = "service account" if self.service_account_id else "registered by an admin"
        return own if self.home_id else self.verified_host or "unverified"

    def is_usable(self, request: object = None) -> bool:
        return self.usable_until is None or timezone.now() < self.usable_until

    def get_allowed_schemes(self) -> list[str]:
        return redirects.SCHEMES


class Authorization(TenantModel):
    """A member's permission for one client at one endpoint. Deleting it revokes all its codes and tokens."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="authorizations")
    # Empty for a personal token.
    client = models.ForeignKey(Client, models.CASCADE, null=True, related_name="authorizations")
    name = models.CharField(max_length=100, blank=True)
    # The audience, as a path: the public origin can change without signing everyone out.
    endpoint = models.CharField(max_length=120)
    # 0 until the code is redeemed, then one more for each rotation of the refresh token.
    generation = models.PositiveIntegerField(default=0)
    renewed_at = models.DateTimeField("last renewed", null=True)
    # Once the client has proved itself with a key, it must do so for every refresh.
    needs_assertion = models.BooleanField(default=False)
    # Whether it was given in a session that had used a second factor. True where no session was involved.
    second_factor = models.BooleanField(default=True)
    created_at = models.DateTimeField("connected", auto_now_add=True)
    expires_at = models.DateTimeField("expires", db_index=True)

    class Meta(TenantModel.Meta):
        verbose_name = "connected host"

    def __str__(self) -> str:
        return self.name or str(self.client)


class Grant(toolkit.AbstractGrant):
    """`code` holds the code's SHA-256. The row outlives its use, so that a replay can be recognised."""

    authorization = models.ForeignKey(Authorization, models.CASCADE, related_name="+")


class AccessToken(toolkit.AbstractAccessToken):
    authorization = models.ForeignKey(Authorization, models.CASCADE, related_name="+")


class RefreshToken(toolkit.AbstractRefreshToken):
    authorization = models.ForeignKey(Authorization, models.CASCADE, related_name="+")
    generation = models.PositiveIntegerField()


class IDToken(toolkit.AbstractIDToken):
    """Never issued. The toolkit needs its token models to be in one app."""


class ExternalIdentity(TenantModel):
    """Who a member is at an identity provider. After the first sign-in it replaces the email address."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)
    # When the provider last vouched for them. With its refresh token, the worker asks it again at `due_at`.
    confirmed_at = models.DateTimeField(default=timezone.now)
    refresh_token = EncryptedField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True)
    # Whether it said, at their last sign-in, that it had checked one.
    names_second_factor = models.BooleanField(default=False)
    # Why its mappings were last not followed, if they were not.
    problem = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "issuer", "subject"], name="access_identity_once")]

    def __str__(self) -> str:
        return self.subject


class ScimToken(TenantModel):
    checksum = models.CharField(max_length=64, unique=True)
    made_by = models.CharField(max_length=254)
    used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"SCIM token {self.checksum[:8]}"


class ScimResource(TenantModel):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Its user name or display name, in lower case.
    name = models.CharField(max_length=255)
    external_id = models.CharField(max_length=255, blank=True, db_index=True)
    attributes = JSONTextField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta(TenantModel.Meta):
        abstract = True
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="access_%(class)s_name")]

    def __str__(self) -> str:
        return self.name


class ScimUser(ScimResource):
    # That of their member. Without one, they are no member.
    address = models.CharField(max_length=254, null=True)  # noqa: DJ001
    is_active = models.BooleanField(default=True)
    # The groups and roles that the directory has given, and so may take away.
    granted = JSONTextField(default=dict)
    # Whether their member has yet to follow, and whether some of that waits for admins.
    is_due = models.BooleanField(default=True, db_index=True)
    is_held = models.BooleanField(default=False)

    follows_edits = True

    class Meta(ScimResource.Meta):
        constraints = [
            *ScimResource.Meta.constraints,
            models.UniqueConstraint(fields=["tenant", "address"], name="access_scimuser_address"),
        ]


class ScimGroup(ScimResource):
    # The group here that it stands for, unless an identity provider's mappings name it.
    group = models.CharField(max_length=64)
    users = models.ManyToManyField(ScimUser, related_name="groups")

    def __str__(self) -> str:
        return str(self.attributes.get("displayName", ""))

    @property
    def names(self) -> set[str]:
        """What a mapping may call it. Entra's claims hold a group's ID, and not its name."""
        return {str(self), self.external_id} - {""}


class SigninLink(models.Model):
    checksum = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"
