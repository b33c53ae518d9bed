from typing import Annotated, Any, Literal

from django.db.models import F, Q
from pydantic import Field

from connectors.api import Context, Stale, ToolError, tool
from incidents.models import Deployment, Incident, Note, Service

Word = Annotated[str, Field(max_length=100, pattern=r"^[^\x00]*$")]
IncidentId = Annotated[Word, Field(description="An id from search_incidents, such as inc-acme-1.")]
ServiceName = Annotated[Word, Field(description="The service's name, such as checkout.")]

_SUMMARY = ("title", "severity", "status", "opened_at")


@tool(kind="read")
def search_incidents(query: Word = "", status: Literal["open", "resolved", "any"] = "any") -> dict[str, Any]:
    """Find incidents by words in their title, summary or service. The newest come first."""
    incidents = Incident.objects.select_related("service").order_by("-opened_at")
    for word in query.split():
        incidents = incidents.filter(
            Q(title__icontains=word) | Q(summary__icontains=word) | Q(service__name__iexact=word)
        )
    if status != "any":
        incidents = incidents.filter(status=status)
    return {"incidents": [_summary(incident) for incident in incidents[:50]]}


@tool(kind="read")
def get_incident(id: IncidentId) -> dict[str, Any]:
    """One incident, with its notes."""
    incident = _incident(id)
    notes = list(incident.notes.order_by("pk").values("text", "by", "at"))
    return _summary(incident) | {"summary": incident.summary, "notes": notes}


@tool(kind="read")
def list_deployments(service: ServiceName) -> dict[str, Any]:
    """A service's current release and its latest deployments, newest first."""
    found = _service(service)
    deployments = list(found.deployments.order_by("-pk").values("release", "summary", "by", "at")[:20])
    return {"service": found.name, "release": found.release, "version": found.version, "deployments": deployments}


@tool(atomic=True)
def add_note(
    context: Context,
    incident_id: IncidentId,
    text: Annotated[str, Field(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")],
) -> dict[str, Any]:
    """Add a note to an incident's timeline."""
    incident = _incident(incident_id)
    Note.objects.create(incident=incident, text=text, by=context.actor)
    return {"incident": incident.reference, "notes": incident.notes.count()}


@tool(atomic=True)
def rollback(context: Context, service: ServiceName, release: Word, expected_version: int) -> dict[str, Any]:
    """Roll a service back to a release that it ran before. A colleague must approve it."""
    found = _service(service)
    if release == found.release or not found.deployments.filter(release=release).exists():
        raise ToolError(f"{release} is not an earlier release of {service}. list_deployments shows those that are.")
    # The check and the change are one statement, so no deployment can slip in between them.
    unchanged = Service.objects.filter(pk=found.pk, version=expected_version)
    if not unchanged.update(release=release, version=F("version") + 1):
        raise Stale(f"{service} was deployed after this rollback was asked for.")
    Deployment.objects.create(
        service=found, release=release, summary=f"Rollback from {found.release}", by=context.actor
    )
    return {"service": found.name, "release": release, "previous_release": found.release}


def _summary(incident: Incident) -> dict[str, Any]:
    return {"id": incident.reference, "service": incident.service.name, **{n: getattr(incident, n) for n in _SUMMARY}}


def _incident(reference: str) -> Incident:
    if incident := Incident.objects.filter(reference=reference).first():
        return incident
    raise ToolError(f"There is no incident {reference!r}. search_incidents lists the ids.")


def _service(name: str) -> Service:
    if service := Service.objects.filter(name=name).first():
        return service
    names = ", ".join(Service.objects.order_by("name").values_list("name", flat=True))
    raise ToolError(f"There is no service {name!r}. The services are: {names}.")
