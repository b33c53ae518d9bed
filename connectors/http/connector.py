"""Sending an HTTP tool's request."""

from dataclasses import dataclass

from connectors.base import Invocation, Outcome, Reply
from connectors.credentials import credential_for
from connectors.http.mapping import HttpMapping
from connectors.http.replies import reply_from
from connectors.models import Connection
from foundation import outbound
from foundation.durations import parse_duration
from foundation.jsontext import JSON
from foundation.problems import Refused


@dataclass(frozen=True)
class HttpConnector:
    connection: Connection
    mapping: HttpMapping
    reach: outbound.Reach

    @property
    def may_resend(self) -> bool:
        return self.connection.honours_idempotency_key

    def check(self, arguments: JSON) -> None:
        self.mapping.build(arguments)

    async def call(self, invocation: Invocation) -> Reply:
        name = self.connection.name
        try:
            credential = credential_for(self.connection)
            request = self.mapping.build(invocation.arguments)
            response = await outbound.request(
                request.method,
                self.connection.url + request.target,
                # Built from nothing: no header of the host's request is passed on.
                headers=request.headers | _context_headers(invocation) | credential.headers,
                body=request.body,
                reach=self.reach,
                timeout=parse_duration(self.connection.timeout).total_seconds(),
                repeatable=not invocation.idempotency_key,
            )
        except Refused as refusal:
            return Reply(Outcome.FAILED, str(refusal))
        except outbound.NotSent as error:
            return Reply(Outcome.FAILED, f"Nothing was sent to {name}: {error}.", transient=True)
        except outbound.NoAnswer as error:
            return Reply(Outcome.UNKNOWN, f"The request went to {name}, but {error}.", transient=True)
        return reply_from(response).without(credential.secrets)


def _context_headers(invocation: Invocation) -> dict[str, str]:
    headers = {"Accept": "application/json, */*;q=0.5", "traceparent": invocation.traceparent}
    if invocation.idempotency_key:
        headers["Idempotency-Key"] = invocation.idempotency_key
    if invocation.if_match:
        version = str(invocation.version)
        headers["If-Match"] = version if version.startswith(('"', 'W/"')) else f'"{version}"'
    return headers
