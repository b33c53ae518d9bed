"""A service's own job: the first response says where to ask about it, and later ones say how it is going."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urljoin

from yarl import URL

from connectors.base import Outcome, Reply
from connectors.http.replies import Reading, body_of, seconds_in, variables_of
from foundation.net.outbound import Response
from foundation.problems import Refused
from foundation.text.jsontext import JSON


class Job(NamedTuple):
    """Each function takes `status`, `headers` and `body`, and raises Refused if it cannot be evaluated."""

    url: Callable[[JSON], str]
    is_done: Callable[[JSON], bool]
    is_success: Callable[[JSON], bool] | None
    # The connection's. A job is followed nowhere else, because the credential goes with each request.
    origin: str

    def started(self, reply: Reply, response: Response, request_url: str) -> Reply:
        """A successful reply, with the job's URL if it names one. Without one, the service did the work at once."""
        try:
            found = self.url(_variables(response))
        except Refused as problem:
            return _left(reply, str(problem)) if response.status == 202 else reply
        if not found:
            return reply
        try:
            url = URL(urljoin(request_url, found)).with_fragment(None)
            is_ours = str(url.origin()) == self.origin and not url.user
        except ValueError:
            is_ours = False
        if not is_ours:
            return _left(reply, "its address is not on this connection's origin")
        return _running(replace(reply, job_url=str(url)), response)

    def progress(self, response: Response, reading: Reading) -> Reply:
        """The reply to a question about the job."""
        reply, variables = reading._replace(success=None).reply_from(response), _variables(response)
        if reply.transient or reply.unauthorized:
            return reply
        try:
            if not self.is_done(variables):
                return _running(reply, response) if response.ok else _left(reply, f"it answered HTTP {response.status}")
            is_success = self.is_success(variables) if self.is_success else response.status < 400
        except Refused as problem:
            if response.status == 202:
                return _running(reply, response)
            return _left(reply, f"it answered HTTP {response.status}, and {problem}")
        if is_success:
            return replace(reply, outcome=Outcome.SUCCEEDED, reason="")
        if response.status >= 400:
            # This may be a refusal to show the job, which says nothing about how it ended.
            return _left(reply, f"it answered HTTP {response.status}")
        reason = "The service's job has ended without success."
        failure = Reply.error(reason, reading.words_in(body_of(response)), has_no_effect=reading.errors_have_no_effect)
        return replace(failure, ends_job=True, notes=reply.notes, partial=reply.partial)


def _variables(response: Response) -> JSON:
    return variables_of(response, body_of(response))


def _running(reply: Reply, response: Response) -> Reply:
    wait = seconds_in(response.headers.get("Retry-After", ""))
    return replace(reply, outcome=Outcome.RUNNING, reason="", retry_after=wait)


def _left(reply: Reply, why: str) -> Reply:
    return replace(
        reply, outcome=Outcome.ACCEPTED, reason=f"The service started a job, which cannot be followed: {why}."
    )
