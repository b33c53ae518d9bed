"""What pages and the API answer when something has gone wrong on our side."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults


def server_error(request: HttpRequest) -> HttpResponse:
    if not isinstance(sys.exception(), OperationalError | InterfaceError):
        return defaults.server_error(request)
    message, retry = "Signalbox cannot reach its database. Try again in a moment.", {"Retry-After": "2"}
    if request.path.startswith(("/api/", "/oauth/token")):
        return JsonResponse({"error": "temporarily_unavailable", "detail": message}, status=503, headers=retry)
    page = render_to_string("pages/notice.html", {"title": "Not available just now", "message": message})
    return HttpResponse(page, status=503, headers=retry)
