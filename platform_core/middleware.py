"""Keeping one tenant's slow pages from holding the database connections that others need."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from foundation.concurrency.threads import borrowing_connections

View = Callable[[HttpRequest], HttpResponse]

_PATIENCE_SECONDS = 10


def borrow_connections(get_response: View) -> View:
    def respond(request: HttpRequest) -> HttpResponse:
        with borrowing_connections(_PATIENCE_SECONDS):
            return get_response(request)

    return respond
