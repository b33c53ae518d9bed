import uuid

from django.db import models

from foundation.fields import EncryptedField, JSONTextField
from tenants.scoping import TenantModel


class ServerRequest(TenantModel):
    """A request that we sent to a 2025-era host. Its response may arrive at any instance, which leaves it here."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    principal = models.CharField(max_length=64)
    response = EncryptedField(null=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.id)


class SessionSettings(TenantModel):
    """Only for a 2025-era session that has subscribed to a resource or set a log level."""

    key = models.CharField(max_length=64, unique=True)
    uris = JSONTextField(default=list)
    log_level = models.CharField(max_length=10, default="info")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.key
