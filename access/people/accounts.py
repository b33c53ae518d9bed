"""What only the operator may do to a user, since a user belongs to no one tenant."""

from allauth.mfa.models import Authenticator
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from access import tokens
from access.models import Authorization
from access.people import passkeys
from access.people.events import record_for
from audit.actions import Action
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from tenants import revisions
from tenants.models import SERVICE_DOMAIN, Member, User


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
    """For someone who has lost their password or device. It also ends their web sessions, hosts and tokens."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Authenticator.objects.filter(user=user).delete()
    passkeys.remove_everywhere(user, by=by)
    with all_tenants():
        hosts = list(Authorization.objects.filter(member__user=user).order_by("tenant_id"))
    for host in hosts:
        with tenant_scope(host.tenant_id):
            tokens.revoke(host, by=by, why="The operator reset this user.")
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


@transaction.atomic
def set_operator(user: User, is_operator: bool, *, by: str) -> None:
    if user.email.endswith(SERVICE_DOMAIN):
        raise Refused("A service account cannot be an operator.")
    user.is_operator = is_operator
    user.save(update_fields=["is_operator"])
    record_for(user, Action.OPERATOR_ADDED if is_operator else Action.OPERATOR_REMOVED, by=by)
