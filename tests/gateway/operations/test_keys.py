import pytest

from tests.support.database import everything_stored
from tests.support.host import operation, text
from tests.support.world import run_worker

ARGUMENTS = {"name": "sandbox", "release": "v41", "ticket_pin": "pin-7305", "n": 2, "operation_key": "k"}


@pytest.fixture(autouse=True)
def _open_schemas(acme, other):
    acme.accept_any_argument()
    other.accept_any_argument()


def test_the_same_key_and_arguments_give_the_same_operation(acme, deploys):
    first = acme.host().call("rollback", **ARGUMENTS)
    second = acme.host(version="2025-06-18").call("rollback", **dict(reversed(ARGUMENTS.items())) | {"n": 2.0})
    assert operation(second) == operation(first) | {"replayed": True}
    assert second["structuredContent"] == first["structuredContent"]
    assert (len(deploys.writes), "nothing new was done" in text(second)) == (1, True)
    assert [event.data["replayed"] for event in acme.events("tool.called")] == [False, True]


@pytest.mark.parametrize("change", [{"release": "v40"}, {"ticket_pin": "pin-0000"}, {"more": 1}])
def test_the_same_key_with_other_arguments_is_a_tool_error(acme, deploys, change):
    host = acme.host()
    host.call("rollback", **ARGUMENTS)
    result = host.call("rollback", **ARGUMENTS | change)
    assert (result["isError"], "make up a new key" in text(result), len(deploys.writes)) == (True, True, 1)


def test_the_same_key_with_another_tool_is_a_tool_error(acme):
    acme.expose(acme.document("tool", "rollback") | {"name": "twin"})
    acme.host().call("rollback", **ARGUMENTS)
    assert "different call" in text(acme.host().call("twin", **ARGUMENTS))


def test_a_key_is_the_actors_own(acme, other, deploys):
    ids = {
        operation(host.call("rollback", **ARGUMENTS))["id"] for host in (acme.host(), acme.host("cho"), other.host())
    }
    assert len(ids) == 3
    assert len({write.headers["Idempotency-Key"] for write in deploys.writes}) == 2


def test_an_invalid_call_does_not_use_up_its_key(acme):
    host = acme.host()
    assert host.call("rollback", **ARGUMENTS | {"release": 1})["isError"]
    assert not host.call("rollback", **ARGUMENTS)["isError"]


def test_a_retry_finds_its_operation_even_after_the_tool_was_edited(acme, deploys):
    host = acme.host()
    host.call("rollback", **ARGUMENTS)
    acme.rules({"then": "deny"})
    assert (operation(host.call("rollback", **ARGUMENTS))["status"], len(deploys.writes)) == ("succeeded", 1)


def test_only_its_own_actor_gets_an_operations_status(acme, other):
    asked = acme.ask()
    assert operation(acme.host().status(asked))["status"] == "pending_approval"
    answers = {text(host.status(key)) for host in (acme.host("cho"), other.host()) for key in (asked, "nonsense")}
    assert answers == {"You have no operation with this id."}


def test_odd_characters_survive_the_wait_exactly(acme, deploys):
    acme.rules()
    release = "v\x00\u202e\U0001f6a6"
    acme.decide("cho", acme.ask(release=release, operation_key="\x00key", big=2**60 + 1))
    run_worker()
    assert deploys.writes[0].json == {"release": release, "big": 2**60 + 1}


def test_a_sensitive_argument_reaches_the_service_and_is_stored_nowhere_in_the_clear(acme, deploys):
    acme.edit("tool", "rollback", effect="Roll back with {{ ticket_pin }}")
    host = acme.host()
    asked = acme.ask(host, ticket_pin="pin-7305")
    host.call("rollback", name="a", ticketPin="pin-7305")

    for secret in ("pin-7305", "upstream-secret-123", host.token):
        assert secret not in everything_stored() + acme.browser("cho").get(acme.page(asked)).text
    acme.decide("cho", asked)
    run_worker()
    assert deploys.writes[0].json["ticket_pin"] == "pin-7305"
    assert "pin-7305" not in everything_stored() + str(host.status(asked))
    assert acme.operation(asked).arguments is None
