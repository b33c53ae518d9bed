"""Sending an HTTP tool's request."""

from dataclasses import dataclass
from functools import cached_property

from multidict import CIMultiDict

from connectors.base import Invocation, Outcome, Reply
from connectors.credentials import Credential, with_credential
from connectors.http.mapping import HttpMapping
from connectors.http.replies import reply_from
from connectors.models import Connection
from foundation import outbound
from foundation.jsontext import JSON


@dataclass(frozen=True)
class HttpConnector:
    connection: Connection
    mapping: HttpMapping

    @property
    def may_resend(self) -> bool:
        return self.connection.honours_idempotency_key

    @cached_property
    def _reach(self) -> outbound.Reach:
        return self.connection.tenant.reach

    def check(self, arguments: JSON) -> None:
        self.mapping.build(arguments)

    async def call(self, invocation: Invocation) -> Reply:
        return await with_credential(self.connection, invocation, lambda credential: self._send(invocation, credential))

    async def _send(self, invocation: Invocation, credential: Credential) -> Reply:
        request, name = self.mapping.build(invocation.arguments), self.connection.name
        # Built from nothing, so no header of the host's is passed on. Later ones win, so no argument replaces ours.
        headers = CIMultiDict(Accept="application/json, */*;q=0.5")
        for layer in (request.headers, invocation.headers, credential.headers):
            headers.update(layer)
        try:
            response = await outbound.request(
                request.method,
                self.connection.url + request.target,
                headers=headers,
                body=request.body,
                reach=self._reach,
                timeout=self.connection.seconds,
                repeatable=not invocation.is_write,
            )
        except outbound.NotSent as error:
            return Reply(Outcome.FAILED, f"Nothing was sent to {name}: {error}.", transient=True)
        except outbound.NoAnswer as error:
            return Reply(Outcome.UNKNOWN, f"The request went to {name}, but {error}.", transient=True)
        return reply_from(response, self.mapping.select)
