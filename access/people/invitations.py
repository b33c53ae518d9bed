"""Inviting a member. The link goes to their mailbox alone, so an admin who adds someone cannot become them."""

import logging

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.core.mail import send_mail
from django.template.loader import render_to_string
from django.urls import reverse

from access import throttle
from audit import log
from audit.actions import Action
from foundation.concurrency.threads import release_connection
from foundation.net.origin import absolute
from foundation.problems import Refused
from tenants.models import Member

logger = logging.getLogger(__name__)


def invite(member: Member, *, by: str) -> None:
    """Call it outside any transaction: it waits for the mail server."""
    user, tenant = member.user, member.tenant_id
    if not throttle.allows("invite", tenant, per_minute=30):
        raise Refused(f"Too many invitations. Invite {user} again in a minute.")
    context = {"by": by, "tenant": tenant, "console": absolute(f"{reverse('admin:index')}?tenant={tenant}")}
    if not user.has_usable_password():
        key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
        context["set_password"] = absolute(reverse("account_reset_password_from_key", kwargs=key))
    log.record(log.Entry(Action.MEMBER_INVITED, actor=by, subject=user.email))
    release_connection()
    try:
        send_mail(
            f"[Signalbox] You were added to {tenant}",
            render_to_string("email/invitation.txt", context),
            None,
            [user.email],
        )
    except OSError as error:
        logger.warning("An invitation could not be sent: %r", error)
        raise Refused(f"The invitation to {user} could not be sent; the server's log says why.") from None
