"""A call on a per-user connection needs the caller's own account there, before anything is recorded or sent."""

from collections.abc import Iterable

from audit.actions import Action
from connectors.auth import grants
from connectors.models import Connection
from gateway.calls.call import LONGEST_WAIT, Call, Questions
from gateway.calls.outcomes import CallOutcome, Stop


async def require_connected(call: Call, action: Action, connections: Iterable[Connection | None]) -> None:
    """Raises Stop with the link to connect an account, if the caller has yet to."""
    member_id = call.principal.actor.member_id
    for connection in connections:
        if not (connection and connection.is_per_user):
            continue
        key = f"connect-{connection.name}"
        # Someone who agreed to open the link is on their way, so wait for them.
        seconds = LONGEST_WAIT if call.answers.get(key, {}).get("action") == "accept" else 0
        if await grants.wait_until_connected(connection, member_id, seconds):
            continue
        missing = grants.NotConnected(connection, member_id)
        params = {"mode": "url", "message": f"Connect your own account at {connection.name}.", "url": missing.url}
        question = {} if key in call.answers else {key: {"method": "elicitation/create", "params": params}}
        link = Questions(question, otherwise=str(missing))
        raise Stop(CallOutcome("not_connected", link, {"connection": connection.name}, action))
