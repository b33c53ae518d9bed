"""What a server sends during a call: progress, log messages and questions for the caller."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, get_args

from mcp_types import CreateMessageRequestParams, ElicitRequestFormParams, ElicitRequestURLParams, LoggingLevel
from pydantic import BaseModel, ValidationError

from connectors.base import Invocation, Outcome, Progress, Reply, text_block
from connectors.mcp import wire
from foundation.text.jsontext import JSON, digest
from foundation.text.masking import scrub

_RELAYED = {"sampling/createMessage": "sampling", "roots/list": "roots"}
_LEVELS = get_args(LoggingLevel)
_MAX_LINKS = 5


class Unanswered(Exception):
    """A read cannot wait for a person. It is given up, and made again once there is an answer."""

    def __init__(self, questions: JSON) -> None:
        self.questions = questions


class Asker:
    def __init__(
        self,
        name: str,
        invocation: Invocation,
        secrets: tuple[str, ...],
        waiting: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._waiting = waiting
        self._name, self._invocation, self._secrets = name, invocation, secrets
        self.asked: Counter[str] = Counter()

    @property
    def capabilities(self) -> JSON:
        modes = self._invocation.ask_modes
        relayed: JSON = {feature: {} for feature in _RELAYED.values() if self._invocation.can_relay(feature)}
        return relayed | ({"elicitation": {mode: {} for mode in modes}} if modes else {})

    def notified(self, method: Any, params: JSON) -> None:
        done, total, words = wire.rounded([params.get("progress"), params.get("total"), params.get("message")])
        if method == "notifications/progress" and isinstance(done, int | float):
            words = scrub(words, self._secrets) if isinstance(words, str) else ""
            self._invocation.report(Progress(done, total if isinstance(total, int | float) else None, words))
        elif (
            method == "notifications/message"
            and self._invocation.can_relay("logging")
            and params.get("level") in _LEVELS
        ):
            self._invocation.log(params["level"], scrub(wire.rounded(params.get("data")), self._secrets))

    async def answer(self, request: JSON) -> JSON | None:
        """None if the caller's host cannot be asked this. Raises Unanswered."""
        method, params = request.get("method"), self._params_for_host(request)
        if params is None:
            return None
        shape = digest([method, params.get("mode"), params.get("requestedSchema")])[:12]
        self.asked[shape] += 1
        key, question = f"{shape}-{self.asked[shape]}", {"method": method, "params": scrub(params, self._secrets)}
        if key in self._invocation.answers:
            return dict(self._invocation.answers[key])
        if self._invocation.ask is None:
            raise Unanswered({key: question})
        with self._waiting():
            return await self._invocation.ask(key, question)

    def _params_for_host(self, request: JSON) -> JSON | None:
        method, given = request.get("method"), wire.rounded(request.get("params") or {})
        if not isinstance(given, dict) or not isinstance(method, str):
            return None
        model: type[BaseModel]
        if method == "elicitation/create" and (mode := given.get("mode", "form")) in self._invocation.ask_modes:
            model = ElicitRequestURLParams if mode == "url" else ElicitRequestFormParams
            given = given | {"message": f"{self._name}: {given.get('message', '')}"}
        elif not self._invocation.can_relay(_RELAYED.get(method, "")):
            return None
        elif method == "roots/list":
            return {}
        else:
            model = CreateMessageRequestParams
        try:
            params = model.model_validate(given).model_dump(mode="json", by_alias=True, exclude_none=True)
        except ValidationError:
            return None
        return {key: value for key, value in params.items() if key not in ("_meta", "elicitationId", "task")}


def link_first(name: str, error: JSON) -> Reply:
    """The server did not take the call, because the user must open a page first."""
    listed = error["data"].get("elicitations") if isinstance(error.get("data"), dict) else None
    links = [
        {"mode": "url", "message": f"{name}: {item.get('message', '')}", "url": item["url"]}
        for item in (listed[:_MAX_LINKS] if isinstance(listed, list) else ())
        if isinstance(item, dict) and re.fullmatch(r"https?://[!-~]+", str(item.get("url")))
    ]
    content = [text_block(f"{link['message']} {link['url']}") for link in links] or [
        text_block(str(error.get("message")))
    ]
    questions = {f"open-{n}": {"method": "elicitation/create", "params": link} for n, link in enumerate(links, 1)}
    return Reply(
        Outcome.FAILED, f"{name} did not run it: the user must open a link first.", content, questions=questions
    )
