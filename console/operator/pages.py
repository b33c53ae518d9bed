from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from access.people import accounts, first_run, invitations
from audit.models import SigningKey
from catalog.editing.editor import editing
from catalog.editing.kinds import TENANT
from console.operator import tenants
from console.operator.forms import AdminForm, FirstRunForm, NewTenantForm, SettingsForm
from console.tenancy import ConsoleRequest
from foundation.problems import Refused
from foundation.scope import tenant_scope
from gateway.jobs import heartbeats
from tenants.models import Member, Tenant, User


@never_cache
def overview(request: ConsoleRequest) -> HttpResponse:
    search = request.GET.get("q", "").strip()
    found = Tenant.objects.filter(Q(slug__icontains=search) | Q(name__icontains=search)).order_by("slug")
    page = Paginator(found, 50).get_page(request.GET.get("page"))
    context = {"page": page, "rows": tenants.with_usage(list(page)), "workers": heartbeats.recent()}
    return render(request, "operator/overview.html", context | {"title": "Tenants", "lag": heartbeats.lag_seconds()})


@never_cache
def add(request: ConsoleRequest) -> HttpResponse:
    form = NewTenantForm(request.POST or None)
    if form.is_valid():
        try:
            admin = tenants.create(form.settings(), form.cleaned_data["email"], by=tenants.author(request.user.email))
        except Refused as refusal:
            form.report(refusal)
        else:
            messages.success(request, f"{form.cleaned_data['name']} is created.")
            _invite(request, admin)
            return redirect("operator_tenant", admin.tenant_id)
    return render(request, "operator/form.html", {"title": "New tenant", "form": form, "button": "Create the tenant"})


@never_cache
def tenant(request: ConsoleRequest, slug: str) -> HttpResponse:
    row, by, is_inviting = (
        get_object_or_404(Tenant, slug=slug),
        tenants.author(request.user.email),
        "email" in request.POST,
    )
    settings = SettingsForm(row, None if is_inviting else request.POST or None)
    inviting = AdminForm(request.POST if is_inviting else None)
    with tenant_scope(slug):
        try:
            if inviting.is_valid():
                _invite(request, tenants.add_first_admin(inviting.cleaned_data["email"], by=by))
                return redirect(request.path)
            if settings.is_valid():
                with editing(by) as editor:
                    editor.put(TENANT, settings.settings(), expected_version=settings.cleaned_data["opened_version"])
                messages.success(
                    request, "Saved." if editor.changes else "Nothing was different, so nothing was saved."
                )
                return redirect(request.path)
        except Refused as refusal:
            (inviting if is_inviting else settings).report(refusal)
        context = {"form": settings, "inviting": inviting if is_inviting or tenants.needs_an_admin() else None}
    return render(request, "operator/tenant.html", context | {"title": row.name, "rows": tenants.with_usage([row])})


def _invite(request: ConsoleRequest, admin: Member) -> None:
    try:
        with tenant_scope(admin.tenant_id):
            invitations.invite(admin, by=request.user.email)
    except Refused as reason:
        messages.error(request, f"{admin} is its admin, but was not invited: {reason}.")
    else:
        messages.success(request, invitations.sent_to(str(admin)))


@never_cache
def set_up(request: HttpRequest, secret: str) -> HttpResponse:
    """Whoever has the link has the server's command line, so they become its first operator."""
    if not first_run.is_valid(secret):
        message = "It works for an hour, until there is a tenant. If there is none, start Signalbox again for another."
        return render(
            request, "pages/notice.html", {"title": "This link no longer works", "message": message}, status=410
        )
    form = FirstRunForm(request.POST or None)
    if form.is_valid():
        try:
            user = _begin(form.settings(), form.cleaned_data["email"], form.cleaned_data["password"])
        except Refused as refusal:
            form.report(refusal)
        else:
            record_authentication(request, user, method="password", email=user.email)
            response: HttpResponse = perform_login(request, user, email_verification="none")
            return response
    about = "You become the operator of this installation, and the admin of its first tenant."
    context: dict[str, Any] = {"title": "Set up Signalbox", "form": form, "about": about, "button": "Create the tenant"}
    return render(request, "operator/form.html", context)


@transaction.atomic
def _begin(settings: Any, email: str, password: str) -> User:
    # The one row that every installation has, so that two at once cannot both be first.
    SigningKey.objects.select_for_update().first()
    if not first_run.is_new():
        raise Refused("Signalbox has just been set up by someone else.")
    user = tenants.create(settings, email, by=tenants.author(email.lower())).user
    accounts.set_operator(user, True, by=user.email)
    accounts.set_password(user, password, by=user.email)
    return user
