"""A call on a per-user connection needs the caller's own account there, before anything is recorded or sent."""

import asyncio
import time
from collections.abc import Iterable

from audit import log
from connectors.auth import grants
from connectors.models import Connection
from foundation.concurrency.threads import in_database
from gateway.calls.call import LONGEST_WAIT, Call, Questions


async def link_if_needed(call: Call, action: str, connections: Iterable[Connection | None]) -> Questions | None:
    """The link to connect an account, if the caller has yet to."""
    member_id = call.principal.actor.member_id
    for connection in (connection for connection in connections if connection and connection.is_per_user):
        key = f"connect-{connection.name}"
        # Someone who agreed to open the link is on their way, so wait for them.
        deadline = time.monotonic() + (LONGEST_WAIT if call.answers.get(key, {}).get("action") == "accept" else 0)
        while not await in_database(grants.is_connected, connection, member_id):
            if time.monotonic() < deadline:
                await asyncio.sleep(0.3)
                continue
            await log.record_async(call.entry(action, "not_connected", connection=connection.name))
            missing = grants.NotConnected(connection, member_id)
            params = {"mode": "url", "message": f"Connect your own account at {connection.name}.", "url": missing.url}
            question = {} if key in call.answers else {key: {"method": "elicitation/create", "params": params}}
            return Questions(question, otherwise=str(missing))
    return None
