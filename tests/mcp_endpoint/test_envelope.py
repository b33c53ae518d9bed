"""Whatever is sent, the answer is a refusal or a result, and never an internal error."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.host import FORMS, LEGACY, MODERN, TASKS, events, http

METHODS = [
    *("initialize", "ping", "server/discover", "tools/list", "tools/call", "prompts/get", "resources/read"),
    *("resources/subscribe", "resources/unsubscribe", "completion/complete", "logging/setLevel", "tasks/get"),
    *("tasks/update", "tasks/cancel", "subscriptions/listen", "notifications/cancelled"),
]
WORDS = [
    *("name", "uri", "arguments", "cursor", "taskId", "taskIds", "ref", "type", "argument", "value", "level"),
    *("inputResponses", "requestState", "notifications", "resourceSubscriptions", "capabilities", "progressToken"),
    *("get_service", "incident_review", "runbook://checkout", "ref/prompt", "elicitation", "traceparent", "\0", ""),
    "io.modelcontextprotocol/logLevel",
]
words = st.sampled_from(WORDS)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(words, values, max_size=3)
USUAL = {
    "name": "get_service",
    "uri": "runbook://checkout",
    "level": "info",
    "taskId": "x",
    "notifications": {},
    "ref": {"type": "ref/prompt", "name": "incident_review"},
    "argument": {"name": "id", "value": ""},
}
many = settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


def assert_handled(host, headers, **content):
    with http.stream("POST", host.url, headers=headers | {"Content-Type": "application/json"}, **content) as response:
        assert response.status_code < 500
        assert response.status_code == 202 or "-32603" not in str(next(events(response)))


@pytest.mark.parametrize("version", [MODERN, LEGACY, "2025-06-18", "2025-03-26"])
def test_any_params(acme, version):
    host = acme.host(version=version, capabilities=FORMS | TASKS)

    @many
    @given(st.sampled_from(METHODS), st.sampled_from([{}, USUAL]), objects, objects)
    def send(method, usual, params, meta):
        body, headers = host.build(method, usual | params | {"_meta": meta})
        assert_handled(host, {name: value for name, value in headers.items() if value.isprintable()}, json=body)

    send()


def test_any_envelope(acme):
    host = acme.host(version="2025-03-26")
    fields = dict.fromkeys(("id", "params", "result", "error"), values) | {"method": st.sampled_from(METHODS) | values}
    messages = st.fixed_dictionaries({"jsonrpc": st.just("2.0")}, optional=fields)

    @many
    @given(messages | st.lists(messages | values, max_size=3) | values | st.binary(max_size=20))
    def send(body):
        assert_handled(host, host.headers(), **{"content" if isinstance(body, bytes) else "json": body})

    send()


def test_only_2025_03_26_takes_a_batch(acme):
    host = acme.host(version="2025-03-26")
    batch = [host.build("ping")[0], {"jsonrpc": "2.0", "method": "notifications/initialized"}, host.build("nothing")[0]]
    answers = http.post(host.url, json=batch, headers=host.headers()).json()
    assert [(answer["id"], "result" in answer) for answer in answers] == [(1, True), (2, False)]
    assert http.post(host.url, json=batch * 7, headers=host.headers()).status_code == 400
    assert http.post(host.url, json=batch, headers=host.but(version=LEGACY).headers()).status_code == 400
