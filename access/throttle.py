"""Limits on what can be tried before anyone is a member. The counts are in the database, shared by all instances."""

import time

from allauth.account.adapter import get_adapter
from django.core.cache import cache
from django.http import HttpRequest


def address_of(request: HttpRequest) -> str:
    return str(get_adapter(request).get_client_ip(request))


def allows(action: str, who: object, *, per_minute: int) -> bool:
    """Each attempt takes a numbered slot. Of several that try for one slot at once, the database lets one have it."""
    slots = [f"throttle:{action}:{who}:{int(time.time() // 60)}:{number}" for number in range(per_minute)]
    taken = cache.get_many(slots)
    return any(cache.add(slot, True, 120) for slot in slots if slot not in taken)
