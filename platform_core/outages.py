"""What pages and the APIs answer when something has gone wrong on our side."""

import errno
import sys

from django.contrib.sessions.exceptions import SessionInterrupted
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RETRY = {"Retry-After": "2"}


def server_error(request: HttpRequest) -> HttpResponse:
    return _outage(request, sys.exception()) or defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django takes any failure to save a session to mean that it was deleted."""
    unsaved = exception.__context__ if isinstance(exception, SessionInterrupted) else None
    return _outage(request, unsaved.__context__ if unsaved else None) or defaults.bad_request(request, exception)


def _outage(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if isinstance(error, OperationalError | InterfaceError):
        message = "Signalbox cannot use its database, which is down, full, read-only or busy. Try again in a moment."
    elif isinstance(error, OSError) and error.errno in _NO_ROOM:
        message = "Signalbox's disk is full. Try again once its operator has made room."
    else:
        return None
    if request.path.startswith("/scim/"):
        body = {"schemas": ["urn:ietf:params:scim:api:messages:2.0:Error"], "status": "503", "detail": message}
        return JsonResponse(body, status=503, headers=_RETRY, content_type="application/scim+json")
    if request.path.startswith(("/api/", "/oauth/token", "/oauth/register", "/oauth/revoke")):
        return JsonResponse({"error": "temporarily_unavailable", "detail": message}, status=503, headers=_RETRY)
    page = render_to_string("pages/notice.html", {"title": "Not available just now", "message": message})
    return HttpResponse(page, status=503, headers=_RETRY)
