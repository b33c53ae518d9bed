"""Which tenant a page is for. A URL or a cookie may name one, but only membership puts it in scope."""

import re
from collections.abc import Callable
from typing import cast

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import rotate_token
from django.shortcuts import render

from access.people import sessions
from catalog.editing.kinds.base import Author
from console.pages.errors import form_expired
from console.templatetags.tenant_forms import OPENED_IN
from foundation.scope import tenant_scope
from tenants.actors import Actor, actor_for, join
from tenants.models import Tenant, User

COOKIE = "signalbox_tenant"
_NO_TENANT = (
    "No tenant is open to this sign-in. If yours has single sign-on, use that. Otherwise the operator may have "
    "suspended it, or you may have been deactivated."
)
_OPERATORS_PAGES = "/admin/operator/"
_TENANT_PAGE = re.compile(r"/t/([^/]+)/")


class ConsoleRequest(HttpRequest):
    """A request that TenantMiddleware has let through."""

    user: User
    actor: Actor
    tenant: Tenant
    tenants: list[Tenant]


def actor_of(request: HttpRequest) -> Actor:
    return cast(ConsoleRequest, request).actor


def author_of(request: HttpRequest) -> Author:
    return Author(actor_of(request).email, "console")


def is_operator(request: HttpRequest) -> bool:
    """A tenant's identity provider can name anyone, so its sessions never count."""
    return getattr(request.user, "is_operator", False) and sessions.CONFINED_TO not in request.session


def _not_open(request: HttpRequest) -> HttpResponse:
    """The same whether or not the tenant exists, and whether or not they are a member of it."""
    return render(request, "pages/other_tenant.html", status=404)


class TenantMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: ConsoleRequest) -> HttpResponse:
        named = _TENANT_PAGE.match(request.path)
        if not (named or request.path.startswith("/admin/")):
            return self.get_response(request)
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponse("A URL cannot hold a NUL character.", status=400)
        if request.path.startswith(_OPERATORS_PAGES):
            if not is_operator(request):
                raise PermissionDenied
            return self.get_response(request)
        request.tenants = sessions.reachable_tenants(request)
        return self._enter(request, named[1]) if named else self._console(request)

    def _console(self, request: ConsoleRequest) -> HttpResponse:
        slugs, remembered = [tenant.slug for tenant in request.tenants], request.COOKIES.get(COOKIE)
        if not slugs and is_operator(request):
            return HttpResponseRedirect(_OPERATORS_PAGES)
        if not slugs:
            context = {"title": "No tenant", "message": _NO_TENANT, "offers_single_sign_on": True}
            return render(request, "pages/notice.html", context, status=403)
        if request.method not in ("GET", "HEAD"):
            return self._submit(request, slugs, remembered)
        query = request.GET.copy()
        slug = query.pop("tenant", [remembered if remembered in slugs else slugs[0]])[0]
        if slug not in slugs:
            return _not_open(request)
        if remembered and remembered != slug:
            # Every form that is open now carries the old token, so none of them can save into the new tenant.
            rotate_token(request)
        onward = f"{request.path}?{query.urlencode()}".removesuffix("?")
        response = HttpResponseRedirect(onward) if "tenant" in request.GET else self._enter(request, slug)
        if remembered != slug:
            response.set_cookie(COOKIE, slug, secure=settings.SESSION_COOKIE_SECURE, httponly=True, samesite="Lax")
        return response

    def _submit(self, request: ConsoleRequest, slugs: list[str], remembered: str | None) -> HttpResponse:
        if remembered not in slugs and (remembered or len(slugs) > 1):
            raise PermissionDenied
        slug = remembered or slugs[0]
        # The new CSRF token is not enough: a slow reply from before the switch brings the old one back.
        return self._enter(request, slug) if request.POST.get(OPENED_IN, slug) == slug else form_expired(request)

    def _enter(self, request: ConsoleRequest, slug: str) -> HttpResponse:
        tenant = next((tenant for tenant in request.tenants if tenant.slug == slug), None)
        if tenant is None:
            return _not_open(request)
        if sessions.lacks_second_factor(request, tenant):
            return sessions.ask_for_second_factor(request, tenant)
        with tenant_scope(slug):
            actor = actor_for(request.user.pk)
            if actor is None:
                raise Http404
            if not tenant.is_joined:
                join(actor)
            request.actor, request.tenant = actor, tenant
            return self.get_response(request)
