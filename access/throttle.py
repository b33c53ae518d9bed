"""Limits on what can be tried before anyone is a member. The counts are in the database, shared by all instances."""

import time

from allauth.account.adapter import get_adapter
from django.core.cache import cache
from django.http import HttpRequest


def address_of(request: HttpRequest) -> str:
    return str(get_adapter(request).get_client_ip(request))


def allows(action: str, who: object, *, per_minute: int) -> bool:
    key = f"throttle:{action}:{who}:{int(time.time() // 60)}"
    count: int = cache.get(key, 0)
    if count < per_minute:
        cache.set(key, count + 1, 60)
    return count < per_minute
