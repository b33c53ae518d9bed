"""Single-use sign-in links, which only the operator can make."""

import secrets
from datetime import timedelta

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.contrib.auth import logout
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from access.models import SigninLink
from access.people.events import record_for
from access.people.sessions import BY_OPERATOR
from access.tokens import checksum
from audit.actions import Action
from foundation.net.origin import absolute
from foundation.problems import Refused
from tenants.models import User

LIFETIME = timedelta(minutes=15)


@transaction.atomic
def signin_link(user: User, *, by: str) -> str:
    if not user.is_active:
        raise Refused(f"{user} is deactivated.")
    secret = secrets.token_urlsafe(32)
    SigninLink.objects.create(checksum=checksum(secret), user=user, expires_at=timezone.now() + LIFETIME)
    record_for(user, Action.USER_SIGNIN_LINK_ISSUED, by=by)
    return absolute(reverse("signin_link", args=[secret]))


@never_cache
@require_GET
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    unspent = SigninLink.objects.filter(checksum=checksum(secret), expires_at__gt=timezone.now())
    link = unspent.select_related("user").first()
    if link is None or not unspent.delete()[0]:
        context = {"title": "This link no longer works", "message": "A sign-in link works once, for 15 minutes."}
        return render(request, "pages/notice.html", context, status=410)
    logout(request)
    request.session[BY_OPERATOR] = link.user_id
    record_authentication(request, link.user, method="link")
    response: HttpResponse = perform_login(request, link.user, email_verification="none")
    return response
