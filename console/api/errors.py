from typing import Any

from django.urls import reverse
from rest_framework.response import Response
from rest_framework.views import exception_handler

from access.bearers import Rejected
from access.endpoints import Endpoint
from catalog.editing.editor import NeedsReview, Outdated
from console.api.changes import ReviewSerializer
from foundation.net.origin import absolute
from foundation.problems import Invalid, Refused
from gateway.changes import reviews


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case Rejected():
            challenge = error.challenge(Endpoint.api(context["kwargs"]["tenant"]))
            return Response(
                {"detail": error.message}, error.status, headers={"WWW-Authenticate": challenge} if challenge else None
            )
        case NeedsReview():
            try:
                approval = reviews.propose(error, context["view"].actor)
            except Refused as refusal:
                return handle(refusal, context)
            detail = "Nothing is saved yet. This change waits for a second admin."
            location = absolute(reverse("api:changes-detail", args=[approval.tenant_id, approval.pk]))
            return Response({"detail": detail, **ReviewSerializer(approval).data}, 202, headers={"Location": location})
        case Invalid():
            problems = [{"place": list(p.place), "message": p.message, "line": p.line} for p in error.problems]
            return Response({"detail": str(error), "problems": problems}, 400)
        case Refused():
            return Response({"detail": str(error)}, 412 if isinstance(error, Outdated) else 409)
    return exception_handler(error, context)
