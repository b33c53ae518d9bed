"""Connecting one's own account at a service. The secret goes from this page to Signalbox, never through a host."""

from csp.decorators import csp_replace
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from connectors.auth import clients, grants, signing_in
from connectors.models import Connection
from console.tenancy import ConsoleRequest
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from gateway.upstream.probes import probe
from tenants.models import Role

_ATTEMPT = "connecting"


def _connection(name: str) -> Connection:
    connection = get_object_or_404(Connection.objects.select_related("tenant"), name=name)
    if not connection.is_per_user:
        raise Http404
    return connection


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
        state: JSON = {"connection": connection, "connected": grants.is_connected(connection, member_id)}
        state["may_import"] = request.actor.has_role(Role.ADMIN)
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
        url, request.session[_ATTEMPT] = signing_in.begin(connection)
        return HttpResponseRedirect(url)
    else:
        grants.connect_with_key(connection, request.actor, request.POST.get("key", ""))
        found = probe(connection, request.actor)
        if not found.ok:
            if not grants.is_connected(connection, request.actor.member_id):
                raise Refused("The service refused that key, so it was not kept.")
            messages.warning(request, f"Your key is kept, but a test with it failed. {found.detail}")
    return redirect(request.path)


@never_cache
@require_GET
def callback(request: ConsoleRequest, tenant: str, name: str) -> HttpResponse:
    connection, attempt = _connection(name), request.session.pop(_ATTEMPT, {})
    try:
        signing_in.finish(connection, request.actor, attempt, request.GET)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("connect", tenant, name, request.actor.member_id)


@require_GET
def client_document(request: HttpRequest, slug: str, name: str) -> HttpResponse:
    """Signalbox's Client ID Metadata Document, which a service's authorization server fetches."""
    document = {"client_id": clients.document_url(slug, name), **clients.metadata(slug, name)}
    return JsonResponse(document, headers={"Cache-Control": "max-age=3600"})
