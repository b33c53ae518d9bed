from django.db import models
from django.utils import timezone

from connectors.api import TenantModel


class Service(TenantModel):
    name = models.CharField(max_length=64)
    release = models.CharField(max_length=32)
    # Goes up with every deployment. An approval for a rollback is bound to it.
    version = models.PositiveIntegerField(default=0)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="incidents_service_name")]

    def __str__(self) -> str:
        return self.name


class Deployment(TenantModel):
    service = models.ForeignKey(Service, models.CASCADE, related_name="deployments")
    release = models.CharField(max_length=32)
    summary = models.TextField()
    by = models.CharField(max_length=254)
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.service} {self.release}"


class Incident(TenantModel):
    reference = models.CharField(max_length=64)
    service = models.ForeignKey(Service, models.PROTECT, related_name="incidents")
    title = models.CharField(max_length=200)
    summary = models.TextField()
    severity = models.CharField(max_length=8)
    status = models.CharField(max_length=16)
    opened_at = models.DateTimeField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "reference"], name="incidents_incident_reference")]

    def __str__(self) -> str:
        return self.reference


class Note(TenantModel):
    incident = models.ForeignKey(Incident, models.CASCADE, related_name="notes")
    text = models.TextField()
    by = models.CharField(max_length=254)
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text
