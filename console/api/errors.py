from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from access.bearers import Rejected
from access.endpoints import Endpoint
from catalog.editing.editor import Outdated
from foundation.problems import Invalid, Refused


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case Rejected():
            challenge = error.challenge(Endpoint.api(context["kwargs"]["tenant"]))
            return Response(
                {"detail": error.message}, error.status, headers={"WWW-Authenticate": challenge} if challenge else None
            )
        case Invalid():
            problems = [{"place": list(p.place), "message": p.message, "line": p.line} for p in error.problems]
            return Response({"detail": str(error), "problems": problems}, 400)
        case Refused():
            return Response({"detail": str(error)}, 412 if isinstance(error, Outdated) else 409)
    return exception_handler(error, context)
