"""Access that came from single sign-on lasts only while the provider keeps confirming it."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from access.models import ExternalIdentity
from connectors.models import IdentityProvider
from foundation.problems import Invalid
from foundation.scope import current_tenant
from foundation.text.durations import parse_duration
from tenants.actors import active_admins
from tenants.models import Member, Tenant

_ASK_AT_LEAST_EVERY = timedelta(hours=1)


def set_deadlines(member: Member | None = None) -> None:
    """For one member, or for all after an edit to a provider."""
    periods = {row.issuer: parse_duration(row.confirm_within) for row in IdentityProvider.objects.all()}
    identities = ExternalIdentity.objects.filter(**{"member": member} if member else {})
    deadlines: dict[int, datetime | None] = {}
    for identity in identities.order_by("confirmed_at"):
        period, due_at = periods.get(identity.issuer), None
        if period:
            deadlines[identity.member_id] = identity.confirmed_at + period
            due_at = identity.refresh_token and identity.confirmed_at + min(period / 4, _ASK_AT_LEAST_EVERY)
        deadlines.setdefault(identity.member_id, None)
        identities.filter(pk=identity.pk).update(due_at=due_at)
    for key, deadline in deadlines.items():
        Member.objects.filter(pk=key).update(confirmed_until=deadline)


def follow_provider(**_: object) -> None:
    set_deadlines()


def require_a_way_in(**_: object) -> None:
    """With a second factor required, an admin who is bound to a provider gets in only if that says it checked one."""
    if not Tenant.objects.filter(slug=current_tenant(), require_second_factor=True).exists():
        return
    provider = IdentityProvider.objects.filter(issuer=OuterRef("issuer"))
    bound = ExternalIdentity.objects.filter(Exists(provider), member=OuterRef("pk"))
    with_factor = bound.filter(Q(names_second_factor=True) | Exists(provider.filter(enforces_second_factor=True)))
    if active_admins().exists() and not active_admins().filter(~Exists(bound) | Exists(with_factor)).exists():
        raise Invalid.at(
            message="no admin could get in after this, because the identity provider has not said that it checked a "
            "second factor for any of them. Sign in again with one, or mark the provider as always enforcing one"
        )
