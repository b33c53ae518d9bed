"""Nothing that an admin writes may read the server or stall it."""

import pytest

from catalog.formats.schemas import Validator, check_schema
from catalog.formats.templating import Template
from catalog.policy.conditions import Condition, ConditionError, check_condition
from foundation.problems import Invalid, Refused
from tests.support.rules import verdict_of
from tests.support.upstream import Upstream

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ a }} {{ n }} {{ yes }} {{ missing }}{{ none }}", "<b>{{ n }} 2 true "),
        ("{{ d.items }}/{{ d['k'][1] }}/{{ d }}", 'own/2/{"items": "own", "k": [1, 2]}'),
        ("{% if missing %}x{% elif n > 1 and yes %}y{% endif %}", "y"),
        ("{% for i in d.k %}<{{ i }}>{% endfor %}{{ d.k | join('+') }}", "<1><2>1+2"),
        ("{{ missing | default('none') | upper }}", "NONE"),
        ("{{ a.__class__ }}{{ d.__class__.__mro__ }}{{ d['get'] }}", ""),
    ],
)
def test_a_template_fills_in_json_values_as_text(source, expected):
    values = {"a": "<b>{{ n }}", "n": 2, "yes": True, "d": {"items": "own", "k": [1, 2]}}
    assert Template(source).render(values) == expected


@pytest.mark.parametrize(
    "source",
    [
        *("{{ 'a' * 999999999 }}", "{{ 9 ** 9 ** 9 }}", "{% set a = a ~ a %}", "{{ range(9) }}", "{{ a | center(9) }}"),
        *("{% include 'x' %}", "{% macro m() %}{% endmacro %}", "{{ self }}", "{{ a | attr('b') }}", "{{ a"),
        "{{ " + "(" * 2000 + "a" + ")" * 2000 + " }}",
    ],
    ids=lambda source: source[:30],
)
def test_a_template_that_could_build_values_is_refused(source):
    with pytest.raises(ValueError, match="template"):
        Template(source)


@pytest.mark.parametrize("body", ["{% for y in a %}{% for z in a %}{% endfor %}{% endfor %}", "{{ a }}"])
def test_loops_and_output_draw_on_a_budget(body):
    with pytest.raises(Refused, match="could not be filled in"):
        Template("{% for x in a %}" + body + "{% endfor %}").render({"a": list(range(2000))})


def test_a_remote_reference_is_refused_and_never_fetched(start):
    site = start(Upstream())
    for reference in (f"{site.url}/schema.json", "file:///schema.json", "https://json-schema.org/draft/2020-12/schema"):
        with pytest.raises(Invalid, match="none is ever fetched"):
            check_schema({"properties": {"a": {"$ref": reference}}})
    assert site.received == []


def test_a_backtracking_pattern_runs_in_linear_time_even_behind_a_reference_to_the_root():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"child": {"$ref": "#"}, "a": {"pattern": "^(a+)+$"}},
        "patternProperties": {"^(b+)+$": True},
        "additionalProperties": False,
    }
    check_schema(schema)
    assert len(Validator(schema).faults({"child": {"a": "a" * 80 + "!", "b" * 80 + "!": 1}})) == 2


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {
            "$ref": "#/$defs/60",
            "$defs": {"0": {}} | {str(n): {"allOf": [{"$ref": f"#/$defs/{n - 1}"}] * 2} for n in range(1, 61)},
        },
    ],
    ids=["endless", "exponential"],
)
def test_references_draw_on_a_budget(schema):
    check_schema(schema)
    assert "too complex" in Validator(schema).faults({})[0]


def test_a_fault_never_quotes_the_value():
    schema = {"properties": {"pin": {"type": "integer", "enum": [1], "pattern": "^x", "anyOf": [False], "not": {}}}}
    faults = Validator(schema).faults({"pin": "secret"})
    assert len(faults) == 5
    assert "secret" not in str(faults)


PROPERTIES = {"name": {"type": "string"}, "amount": {"type": "number"}, "tags": {"type": "array"}}


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ("args.amount > 100 && args.amount < 100.75", True),
        ('has(args.name) && args.name.startsWith("args.x")', False),
        ('"sre" in actor.groups && actor.email.startsWith("ben@") && !("admin" in actor.roles)', True),
        ('args.tags.exists(tag, tag == "prod")', True),
    ],
)
def test_a_condition_reads_arguments_and_actor(acme, source, holds):
    check_condition(source, {"properties": PROPERTIES})
    rules = [{"when": source, "then": "deny"}]
    verdict = verdict_of(rules, {"properties": PROPERTIES}, {"amount": 100.5, "tags": ["prod"]}, acme.actor("ben"))
    assert (verdict.then == "deny", verdict.error) == (holds, "")


@pytest.mark.parametrize(
    "source",
    [
        "args.name",
        "args.name > 1",
        "actor.name == 'a'",
        "args.name ==",
        "(args.amount - 1 > 0",
        "[args.name].map(a, a + a) == []",
    ],
)
def test_a_condition_is_type_checked(source):
    with pytest.raises(ValueError, match=r"character|condition"):
        check_condition(source, {"properties": PROPERTIES})


def test_a_looping_condition_refuses_huge_arguments():
    with pytest.raises(ConditionError, match="too large"):
        Condition("args.tags.all(a, !args.name.matches(a))").holds(
            {"args": {"tags": ["a"] * 5000, "name": "b" * 10**5}}
        )


@pytest.mark.parametrize(
    "source",
    [
        'args.tags.all(a, a.matches("x"))',
        "args.name.matches(args.name)",
        r'args.name.matches("\\pL{100}")',
        'args.name.matches("(")',
    ],
)
def test_a_pattern_in_a_condition_is_a_small_valid_literal(source):
    check_condition(r'args.name.matches("^v\\d+$") || args.name.matches(r"\d")', {"properties": PROPERTIES})
    with pytest.raises(ValueError, match="pattern"):
        check_condition(source, {"properties": PROPERTIES})


def test_the_walk_for_unevaluated_properties_draws_on_the_budget():
    chain = {str(n): {"$ref": f"#/$defs/{n + 1}", "$dynamicRef": f"#/$defs/{n + 1}"} for n in range(40)}
    schema = {"unevaluatedProperties": False, "$ref": "#/$defs/0", "$defs": chain | {"40": {}}}
    assert "too complex" in Validator(schema).faults({})[0]


def test_a_plain_schema_gives_no_way_round_the_budget():
    validator = Validator({"type": "array", "items": {"enum": [[n] for n in range(500, -1, -1)]}})
    assert (validator.faults([[0]]), "too large" in validator.faults([[0]] * 100_000)[0]) == ([], True)
