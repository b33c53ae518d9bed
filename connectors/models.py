import os

from django.db import models
from yarl import URL

from foundation.fields import EncryptedField, JSONTextField
from foundation.problems import Refused
from foundation.text import urlsecrets
from foundation.text.durations import parse_duration
from foundation.text.jsontext import digest
from tenants.models import Member, Named
from tenants.scoping import TenantModel


class Credentialed(Named):
    """Holds one secret: encrypted here, or in an environment variable that the operator named."""

    secret = EncryptedField(null=True, editable=False)
    secret_env = models.CharField(max_length=100, blank=True, editable=False)

    class Meta(Named.Meta):
        abstract = True

    @property
    def has_secret(self) -> bool:
        return bool(self.secret or self.secret_env)

    def reveal(self) -> str:
        secret = os.environ.get(self.secret_env, "").strip() if self.secret_env else self.secret
        if not secret:
            fix = "the operator must set its environment variable" if self.secret_env else "an admin must enter it"
            raise Refused(f"The {self._meta.verbose_name} {self.name} has no credential; {fix}.")
        return str(secret)


class HoldsUrls(models.Model):
    """Its URLs are stored with `***` in place of their credentials, which are encrypted here."""

    url_secrets = EncryptedField(null=True, editable=False)

    class Meta:
        abstract = True

    def hide_credentials(self, *urls: str, scope: str = "") -> list[str]:
        """Keep the credentials of these URLs and no others, and return the URLs without them."""
        hidden = [urlsecrets.hide(url, self.url_secrets or {}, scope=scope) for url in urls]
        kept = {label: value for _, found in hidden for label, value in found.items()}
        if (self.url_secrets or {}).keys() - kept.keys():
            for url in urls:
                # This raises if the edit would drop a credential that the URL still stands in for.
                self.whole_url(url, scope=scope)
        self.url_secrets = kept or None
        return [url for url, _ in hidden]

    def whole_url(self, url: str, *, scope: str = "") -> str:
        """Raises Refused if a credential is missing."""
        return urlsecrets.reveal(url, self.url_secrets or {}, scope=scope)

    @property
    def url_credentials(self) -> tuple[str, ...]:
        return tuple((self.url_secrets or {}).values())


class Connection(Credentialed, HoldsUrls):  # noqa: DJ008
    type = models.CharField(max_length=10, default="http")
    url = models.TextField("URL")
    command = JSONTextField(default=list)
    pass_env = JSONTextField(default=list)
    timeout = models.CharField(max_length=20)
    auth = JSONTextField(null=True)
    honours_idempotency_key = models.BooleanField("honours Idempotency-Key", default=False)
    errors_have_no_effect = models.BooleanField(default=False)
    relay = JSONTextField(default=list)

    @property
    def origin(self) -> str:
        return str(URL(self.url).origin()) if self.url else ""

    @property
    def seconds(self) -> float:
        return parse_duration(self.timeout).total_seconds()

    @property
    def is_per_user(self) -> bool:
        return bool(self.auth) and self.auth["type"] in ("user_oauth", "user_key")

    @property
    def uses_grants(self) -> bool:
        return self.is_per_user or (bool(self.auth) and self.auth["type"] == "client_credentials")

    @property
    def audience(self) -> str:
        """Stands for everywhere that a credential of this connection goes. If it changes, they are all dropped."""
        auth = self.auth or {}
        urls = (self.url, auth.get("token_url"), auth.get("authorize_url"))
        return digest([auth.get("type"), auth.get("client_id"), *(url and str(URL(url).origin()) for url in urls)])


class UpstreamGrant(TenantModel):
    """A member's own credential for a connection or, with no member, the connection's current OAuth token."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="grants")
    member = models.ForeignKey(Member, models.CASCADE, null=True, related_name="+")
    audience = models.CharField(max_length=64)
    tokens = EncryptedField()
    renewals = models.PositiveIntegerField(default=0)
    renewing_until = models.DateTimeField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["connection", "member"], name="grant_once_per_member"),
            models.UniqueConstraint(
                fields=["connection", "audience"], condition=models.Q(member=None), name="grant_once_per_connection"
            ),
        ]

    def __str__(self) -> str:
        return f"credential for {self.connection}"


class Webhook(Credentialed, HoldsUrls):  # noqa: DJ008
    """Where approvers are told. A Slack URL is itself a credential, so it is kept as the secret."""

    class Format(models.TextChoices):
        STANDARD = "standard"
        SLACK = "slack"

    format = models.CharField(max_length=10, choices=Format)
    url = models.TextField("URL", blank=True)


class IdentityProvider(Credentialed):
    """A tenant's OpenID Connect provider. Its secret is our client secret there."""

    issuer = models.TextField()
    client_id = models.CharField("client ID", max_length=200)
    scopes = models.CharField(max_length=200)
    groups_claim = models.CharField(max_length=200)
    groups = JSONTextField(default=dict)
    roles = JSONTextField(default=dict)
    create_members = models.BooleanField(default=False)
    enforces_second_factor = models.BooleanField(default=False)

    @property
    def public_id(self) -> str:
        return f"{self.tenant_id}.{self.name}"
