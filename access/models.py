from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone
from oauth2_provider import models as toolkit

from access.oauth import redirects
from foundation.fields import JSONTextField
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

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "issuer", "subject"], name="access_identity_once")]

    def __str__(self) -> str:
        return self.subject


class SigninLink(models.Model):
    checksum = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"
