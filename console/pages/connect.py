"""Connecting one's own account at a service. The secret goes from this page to Signalbox, never through a host."""

import secrets

from csp.decorators import csp_replace
from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from connectors.auth import grants, oauth
from connectors.models import Connection
from console.tenancy import ConsoleRequest
from foundation.concurrency.threads import wait_for
from foundation.net.origin import absolute
from foundation.problems import Refused

_ATTEMPT = "connecting"


def _connection(name: str) -> Connection:
    connection = get_object_or_404(Connection.objects.select_related("tenant"), name=name)
    if not connection.is_per_user:
        raise Http404
    return connection


def callback_url(connection: Connection) -> str:
    return absolute(reverse("connect_callback", args=[connection.tenant_id, connection.name]))


# The form's answer is a redirect to the service, which form-action would block.
@csp_replace({"form-action": None})  # type: ignore[arg-type]  # typed for views that take only a request
@never_cache
@require_http_methods(["GET", "POST"])
def page(request: ConsoleRequest, tenant: str, name: str, member_id: int) -> HttpResponse:
    connection = _connection(name)
    if member_id != request.actor.member_id:
        context = {"title": "This link is for someone else", "message": "Only the person it was made for can use it."}
        return render(request, "pages/notice.html", context, status=403)
    if request.method == "GET":
        state = {"connection": connection, "connected": grants.is_connected(connection, member_id)}
        return render(request, "pages/connect.html", state)
    try:
        return _act(request, connection)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(request.path)


def _act(request: ConsoleRequest, connection: Connection) -> HttpResponse:
    if "disconnect" in request.POST:
        grants.disconnect(connection, request.actor)
    elif request.POST.get("version") != str(connection.version):
        raise Refused("The connection was changed after you opened this page. Look at it again.")
    elif connection.auth["type"] == "user_oauth":
        attempt = {"state": secrets.token_urlsafe(24), "verifier": secrets.token_urlsafe(48)}
        request.session[_ATTEMPT] = attempt | {"connection": [connection.pk, connection.version]}
        return HttpResponseRedirect(
            oauth.authorization_url(connection, redirect_uri=callback_url(connection), **attempt)
        )
    else:
        grants.connect_with_key(connection, request.actor, request.POST.get("key", ""))
    return redirect(request.path)


@never_cache
@require_GET
def callback(request: ConsoleRequest, tenant: str, name: str) -> HttpResponse:
    connection, attempt = _connection(name), request.session.pop(_ATTEMPT, {})
    try:
        began_here = attempt.get("connection") == [connection.pk, connection.version]
        if not (began_here and request.GET.get("state") == attempt["state"]):
            raise Refused("This answer does not belong to a sign-in that you began here. Start again.")
        if "code" not in request.GET:
            raise Refused(f"{connection.name} did not grant access.")
        form = {
            "code": request.GET["code"],
            "redirect_uri": callback_url(connection),
            "code_verifier": attempt["verifier"],
        }
        tokens = wait_for(oauth.request_tokens(connection, grant_type="authorization_code", **form))
        grants.connect(connection, request.actor, tokens)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("connect", tenant, name, request.actor.member_id)
