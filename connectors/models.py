import os

from django.db import models

from foundation.fields import EncryptedField, JSONTextField
from foundation.problems import Refused
from tenants.models import Named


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


class Connection(Credentialed):
    type = models.CharField(max_length=10, default="http")
    url = models.TextField("URL")
    timeout = models.CharField(max_length=20)
    auth = JSONTextField(null=True)
    honours_idempotency_key = models.BooleanField("honours Idempotency-Key", default=False)


class Webhook(Credentialed):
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
