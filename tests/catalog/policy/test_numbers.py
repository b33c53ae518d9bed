"""A value has its schema's type and its exact digits, however it is spelled."""

import json

import pytest

from catalog.policy.conditions import check_condition
from foundation.text.jsontext import canonical, in_one_spelling
from tests.support.host import http, text
from tests.support.rules import verdict_of

pytestmark = pytest.mark.once

NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
LINE = {"type": "object", "properties": {"price": NUMBER, "count": INTEGER}}
PROPERTIES = {
    "amount": NUMBER,
    "n": INTEGER,
    "name": {"type": "string"},
    "order": {"$ref": "#/$defs/line"},
    "lines": {"type": "array", "items": LINE},
    "maybe": {"anyOf": [NUMBER, {"type": "null"}]},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "$defs": {"line": LINE}}
LONG = "12345678901234567.89"


@pytest.mark.parametrize(
    ("condition", "arguments", "holds"),
    [
        *(("args.amount / 100 > 5", {"amount": amount}, amount > 500) for amount in (599, 599.0, 50.5, 500)),
        ("args.n / 100 > 5", {"n": 599.0}, False),
        ("args.n / 100 > 5 || args.amount / 100 > 5", {"n": 599, "amount": 1}, False),
        ("args.amount * args.n > 10", {"amount": 3.5, "n": 3}, True),
        ("(args.amount + 1) / 2 == 1.5", {"amount": 2}, True),
        ("-args['amount'] * 1.5 < -2", {"amount": 2}, True),
        ("args.amount % 2 == 0", {"amount": 4.0}, True),
        ("args.order.price / 2 > 2 && args.maybe / 2 > 2", {"order": {"price": 5}, "maybe": 5}, True),
        ("args.lines.exists(line, line.price / line.count > 2)", {"lines": [{"price": 5, "count": 2}]}, True),
        ("args.lines[0].price - 1 > 0.25", {"lines": [{"price": 1.5}]}, True),
        ("(args.amount > 5 ? 1 : 3) / 2 == 1", {"amount": 1}, True),
        ("type(args.amount) == double && type(args.n) == int", {"amount": 1, "n": 1.0}, True),
        ('string(args.n) == "1000000" && string(args.amount) == "1000000"', {"n": 1e6, "amount": 1e6}, True),
        ('args.name + "-1 / 2" in ["a-1 / 2"]', {"name": "a"}, True),
        ("args.order.count == 1", {"amount": 10**20 + 1, "order": {"count": 1, "price": 10**20 + 1}}, True),
        ("args.amount > 1000", {"amount": 10**20}, True),
        ("args.amount * 100 == 1999", {"amount": 19.99}, True),
        ("args.amount - args.maybe > 0", {"amount": 2**53 + 1, "maybe": 2**53}, True),
        (
            "string(args.amount * 2) == '2000000' && (args.amount + args.maybe) % 2 == 0",
            {"amount": 1e6, "maybe": 2},
            True,
        ),
        ("args.amount / 100 + args.n % 2 > 5", {"amount": 599, "n": 2}, True),
        ("args.order.undeclared / 100 > 5", {"order": {"undeclared": 599.0}}, True),
        ("(args.n > 0 ? args.amount : args.n < 0 ? 1 : 2) / 100 > 5", {"amount": 599, "n": 1}, True),
        ("args.lines.filter(line, true)[0].price / 100 > 5", {"lines": [{"price": 599}]}, True),
        ("size(args.name) / 2 == 1 && 2 - -args.amount * 2 == 5", {"name": "abc", "amount": 1.5}, True),
    ],
)
def test_a_rule_sees_the_schemas_type(condition, arguments, holds):
    check_condition(condition, SCHEMA)
    verdict = verdict_of([{"when": condition, "then": "deny"}], SCHEMA, arguments)
    assert (verdict.error, verdict.then == "deny") == ("", holds)


@pytest.mark.parametrize("divisor", [0, "NaN", None, True, 1e-308])
def test_a_rule_denies_a_calculation_that_has_no_result(divisor):
    rules = [{"when": "args.amount / args.order.parts < 100", "then": "allow"}]
    assert "no result" in verdict_of(rules, SCHEMA, {"amount": -5000, "order": {"parts": divisor}}).error


def test_a_huge_number_is_not_written_out():
    assert canonical(in_one_spelling([1e308, 1e21])) == f"[1e+308,{10**21}]"


def test_a_rule_denies_a_number_that_it_would_have_to_round():
    rules = [{"when": "args.n != 100000000000000000000.0", "then": "deny"}]
    assert "too many digits" in verdict_of(rules, SCHEMA, {"n": 10**20 + 1}).error


@pytest.fixture
def send(acme):
    """Calls a write with arguments spelled exactly so."""
    request = {"method": "POST", "path": "/item/{n}"}
    tool = {
        "name": "pay",
        "connection": "deploys",
        "http": request,
        "input_schema": SCHEMA,
        "effect": "Pay {{ amount }}",
    }
    acme.expose(tool | {"rules": [{"then": "allow"}]})
    host = acme.host()

    def call(arguments):
        body, headers = host.build("tools/call", {"name": "pay", "arguments": {"operation_key": "k"}})
        content = json.dumps(body).replace('"operation_key"', f'{arguments}, "operation_key"')
        return http.post(host.url, content=content, headers=headers | {"Content-Type": "application/json"})

    return call


def test_a_whole_number_has_one_spelling_on_the_page_in_the_digest_and_in_the_request(acme, deploys, send):
    first, second = (
        send(text).json()["result"] for text in ('"n": 7.0, "amount": 1e22', f'"n": 7, "amount": {10**22}')
    )
    assert second["_meta"]["signalbox/operation"] == first["_meta"]["signalbox/operation"] | {"replayed": True}
    assert [(write.path, write.body.decode()) for write in deploys.writes] == [("/item/7", f'{{"amount": {10**22}}}')]
    assert acme.events("tool.called")[0].data["effect"] == f"Pay {10**22}"


def test_an_argument_that_would_be_rounded_is_refused_and_keeps_its_key(deploys, send):
    refused = send(f'"n": 1, "lines": [{{"price": {LONG}}}]').json()["result"]
    assert (refused["isError"], "lines[0].price: it has more digits" in text(refused), deploys.writes) == (
        True,
        True,
        [],
    )
    assert not send('"n": 1, "amount": 0.10').json()["result"]["isError"]


@pytest.mark.parametrize("select", [None, "{total: total}"])
def test_a_replys_digits_reach_the_host(acme, deploys, send, select):
    acme.edit("tool", "get_service", http={"method": "GET", "path": "/services/{name}", "select": select})
    deploys.on_read = deploys.on_write = lambda request: (200, f'{{"total": {LONG}}}'.encode())
    assert acme.host().post("tools/call", {"name": "get_service", "arguments": {"name": "a"}}).text.count(LONG) == 2
    written = send('"n": 1').text
    assert (LONG in written, "e+16" in written or "e16" in written) == (True, False)
