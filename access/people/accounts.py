"""What only the operator may do to a user, since a user belongs to no one tenant."""

from allauth.mfa.models import Authenticator
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from access.people import passkeys
from access.people.events import record_for
from audit.actions import Action
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from tenants import revisions
from tenants.models import Member, User


@transaction.atomic
def set_active(user: User, active: bool, *, by: str) -> None:
    with all_tenants():
        theirs = list(Member.objects.filter(user=user).order_by("tenant_id").values_list("tenant_id", flat=True))
    for slug in theirs:
        with tenant_scope(slug):
            revisions.advance(users={user.pk})
    user.is_active = active
    user.save(update_fields=["is_active"])
    record_for(user, Action.USER_ACTIVATED if active else Action.USER_DEACTIVATED, by=by)


@transaction.atomic
def clear_credentials(user: User, *, by: str) -> None:
    """For someone who has lost their password or device. Changing the password also ends their web sessions."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Authenticator.objects.filter(user=user).delete()
    passkeys.remove_everywhere(user, by=by)
    record_for(user, Action.USER_CREDENTIALS_CLEARED, by=by)


@transaction.atomic
def set_password(user: User, password: str, *, by: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Refused(" ".join(error.messages)) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    record_for(user, Action.USER_PASSWORD_CHANGED, by=by)
