"""Inviting a member. The link goes to their mailbox alone, so an admin who adds someone cannot become them."""

import logging
from urllib.parse import urlencode

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string
from django.urls import reverse

from access import throttle
from audit import log
from audit.actions import Action
from connectors.models import IdentityProvider
from foundation.concurrency.threads import release_connection
from foundation.net.origin import absolute
from foundation.problems import Refused
from tenants.models import Member

logger = logging.getLogger(__name__)


class MailIsDown(Refused):
    """No use trying the next one."""


def invite(member: Member, *, by: str) -> None:
    """Call it outside any transaction: it waits for the mail server. A refusal's message is the reason alone."""
    user, tenant = member.user, member.tenant_id
    if member.deactivated or not user.is_active:
        raise Refused("they are deactivated")
    if not throttle.allows("invite", f"{tenant}:{user.pk}", per_minute=2):
        raise Refused("they were invited a moment ago")
    console = f"{reverse('admin:index')}?tenant={tenant}"
    context = {"by": by, "tenant": tenant, "console": absolute(console)}
    if IdentityProvider.objects.exists():
        context["single_sign_on"] = absolute(f"{reverse('single_sign_on')}?tenant={tenant}")
    if not user.has_usable_password():
        key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
        path = reverse("account_reset_password_from_key", kwargs=key)
        context["set_password"] = absolute(f"{path}?{urlencode({'next': console})}")
    body = render_to_string("email/invitation.txt", context)
    release_connection()
    try:
        send_mail(f"[Signalbox] You were added to {tenant}", body, None, [user.email])
    except OSError as error:
        logger.warning("An invitation could not be sent: %r", error)
        is_theirs = hasattr(error, "recipients")
        raise (
            Refused("the mail server refused their address")
            if is_theirs
            else MailIsDown("the mail server could not be used, and the server's log says why")
        ) from None
    log.record(log.Entry(Action.MEMBER_INVITED, actor=by, subject=user.email))


def sent_to(names: str) -> str:
    if hasattr(settings, "EMAIL_FILE_PATH") and "filebased" in settings.EMAIL_BACKEND:
        return f"There is no mail server, so the invitation for {names} is a file in the data folder's mail folder."
    return f"An invitation was sent to {names}."
