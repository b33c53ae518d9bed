"""What a person may consent to."""

from dataclasses import dataclass

from django.utils import timezone

from access import tokens
from access.endpoints import Endpoint
from access.models import Authorization, Client
from access.oauth.validator import CODE_LIFETIME
from audit.actions import Action
from catalog.compiled.snapshots import Exposure, catalog_for
from foundation.scope import tenant_scope
from tenants.actors import Actor, actor_for, join
from tenants.models import Tenant, User


@dataclass(frozen=True)
class Offer:
    tenant: Tenant
    actor: Actor
    endpoint: Endpoint
    exposure: Exposure

    @property
    def key(self) -> str:
        return f"{self.tenant.slug} {self.endpoint.path}"


def offers_for(user: User, tenants: list[Tenant], client: Client, asked: Endpoint | None) -> list[Offer]:
    """One offer if the host named a tenant's endpoint. Otherwise the person chooses."""
    offers = []
    for tenant in tenants:
        if (asked and asked.tenant not in ("", tenant.slug)) or client.home_id not in (None, tenant.slug):
            continue
        with tenant_scope(tenant.slug):
            if (actor := actor_for(user.pk)) is None:
                continue
            catalog = catalog_for(actor)
        toolsets = [Endpoint(tenant.slug, name) for name in catalog.toolsets_for(actor)]
        offers += [
            Offer(tenant, actor, endpoint, catalog.exposure(actor, endpoint.toolset))
            for endpoint in (Endpoint(tenant.slug), *toolsets, Endpoint())
            if asked in (None, endpoint)
        ]
    return offers


def accept(offer: Offer, client: Client, *, second_factor: bool) -> Authorization:
    if client.registration_source == Client.RegistrationSource.DCR:
        Client.objects.filter(pk=client.pk).update(usable_until=None)
    join(offer.actor)
    authorization = Authorization.objects.create(
        member_id=offer.actor.member_id,
        client=client,
        endpoint=offer.endpoint.path,
        second_factor=second_factor,
        expires_at=timezone.now() + CODE_LIFETIME,
    )
    tokens.record(authorization, Action.ACCESS_GRANTED, by=offer.actor.email)
    return authorization
