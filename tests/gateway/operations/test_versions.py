"""A write is bound to the version that its caller saw."""

import pytest

from foundation.problems import Invalid
from tests.support.host import operation, text
from tests.support.world import run_worker

READER = {"tool": "get_service", "arguments": {"name": "{{ name }}"}}
CALL = {"name": "checkout", "release": "v41", "operation_key": "k"}


def bind(world, **version):
    world.edit("tool", "rollback", version=READER | version)


def read(host):
    return host.call("get_service", name="checkout")


def version_of(result):
    return result["_meta"]["signalbox/version"]


def listed(host):
    return next(tool for tool in host.rpc("tools/list")["tools"] if tool["name"] == "rollback")["inputSchema"]


@pytest.fixture(autouse=True)
def _from_the_caller(acme):
    bind(acme, pointer="/version", send_as="If-Match")


def test_a_call_without_the_version_is_told_what_to_read_and_keeps_its_key(acme, deploys):
    host = acme.host()
    assert "object_version" in listed(host)["required"]
    assert "Read the object with get_service" in text(host.call("rollback", **CALL))
    result = read(host)
    assert (version_of(result), 'object_version: "7"' in text(result)) == ("7", True)
    asked = operation(host.call("rollback", **CALL, object_version="7"))["id"]
    acme.decide("cho", asked)
    run_worker()
    assert (acme.status(asked), deploys.writes[0].json) == ("succeeded", {"release": "v41"})


@pytest.mark.parametrize("source", ["caller", "request"])
def test_an_old_version_is_stale_before_anyone_is_asked_and_the_new_one_is_not_given_away(acme, deploys, source):
    bind(acme, pointer="/version", **{"from": source})
    deploys.version = 987654321
    result = acme.host().call("rollback", **CALL, object_version="7")
    assert (operation(result)["status"], acme.events("approval.requested")) == ("stale", [])
    assert "987654321" not in str(result)


@pytest.mark.parametrize("how", ["not exposed", "denied"])
def test_a_caller_who_cannot_read_the_object_needs_no_version(acme, how):
    if how == "denied":
        acme.edit("tool", "get_service", rules=[{"then": "deny"}])
    else:
        acme.edit("toolset", "oncall", tools=["rollback"])
        assert "object_version" not in listed(acme.host())["required"]
    assert acme.operation(acme.ask()).object_version == 7


def test_a_digest_covers_only_what_is_selected_and_is_in_the_structured_content(acme, deploys):
    bind(acme, select="release")
    result = read(acme.host())
    assert result["structuredContent"]["object_version"] == version_of(result)
    deploys.version += 1
    asked = acme.ask(object_version=version_of(result))
    deploys.on_read = lambda request: (200, {"release": "v43"})
    acme.decide("cho", asked)
    assert (acme.operation(asked).approval.status, deploys.writes) == ("stale", [])


@pytest.mark.parametrize("reply", [(200, {"other": 1}), (200, b"%PDF", {"Content-Type": "application/pdf"})])
def test_a_reply_that_shows_nothing_of_the_object_gives_no_digest(acme, deploys, reply):
    bind(acme, **{"select": "release"} if isinstance(reply[1], dict) else {})
    deploys.on_read = lambda request: reply
    assert "signalbox/version" not in read(acme.host())["_meta"]
    assert acme.status(acme.ask(object_version="anything")) == "failed"


def test_one_version_serves_two_writes_that_cover_different_parts(acme, deploys):
    acme.expose(acme.document("tool", "rollback") | {"name": "pin", "version": READER | {"select": "release"}})
    host = acme.host()
    call = CALL | {"object_version": version_of(read(host))}

    def statuses(key):
        return [
            operation(host.call(name, **call | {"operation_key": key + name}))["status"] for name in ("rollback", "pin")
        ]

    assert statuses("a") == ["pending_approval", "pending_approval"]
    deploys.version += 1
    assert statuses("b") == ["stale", "pending_approval"]


@pytest.mark.parametrize("answer", [(200, {"version": 8}), (404, {})])
def test_a_request_that_the_page_finds_void_ends_at_once(acme, deploys, answer):
    asked = acme.ask(object_version="7")
    deploys.on_read = lambda request: answer
    assert "is void" in acme.browser("cho").get(acme.page(asked)).text
    deploys.on_read = None
    assert acme.decide("cho", asked).status_code == 409
    assert (operation(acme.host().status(asked))["status"], asked in acme.browser("cho").get("/admin/inbox/").text) == (
        "stale",
        False,
    )


def test_a_reader_that_is_down_does_not_void_a_waiting_request(acme, deploys):
    asked = acme.ask(object_version="7")
    deploys.on_read = lambda request: (503, {})
    assert "could not be read just now" in acme.browser("cho").get(acme.page(asked)).text
    assert acme.status(asked) == "pending_approval"


def test_the_version_goes_into_the_body_over_what_the_caller_put_there(acme, deploys):
    acme.accept_any_argument()
    bind(acme, pointer="/version", send_as="/metadata/resourceVersion")
    acme.ask(name="sandbox", object_version="7", metadata={"resourceVersion": 1, "label": "a"})
    assert deploys.writes[0].json["metadata"] == {"resourceVersion": 7, "label": "a"}
    assert "no place for the version" in text(acme.host().call("rollback", **CALL, metadata="text", object_version="8"))


@pytest.mark.parametrize(
    ("send_as", "http", "advice"),
    [
        ("metadata.resourceVersion", {}, "/metadata/resourceVersion"),
        ("X-Version", {}, "in: header"),
        ("/version", {"body": "form"}, "JSON body"),
        ("version", {"parameters": {"release": {"in": "payload"}}}, "whole body"),
    ],
)
def test_a_name_that_could_not_be_sent_is_refused(acme, send_as, http, advice):
    http = acme.document("tool", "rollback")["http"] | http
    with pytest.raises(Invalid, match=advice):
        acme.edit("tool", "rollback", http=http, version=READER | {"pointer": "/version", "send_as": send_as})


def test_a_long_running_read_gives_the_version_too(acme, worker):
    acme.edit("tool", "get_service", long_running=True)
    assert version_of(read(acme.host())) == "7"


def test_an_argument_that_the_version_would_overwrite_is_not_offered(acme):
    acme.edit("tool", "rollback", sensitive=[])
    bind(acme, pointer="/version", send_as="/ticket_pin")
    assert "ticket_pin" not in listed(acme.host())["properties"]


@pytest.mark.parametrize(
    ("version", "advice"), [({"arguments": {"nme": "x"}}, "no such argument"), ({"send_as": "/release/x"}, "inside it")]
)
def test_a_version_that_could_never_work_is_refused(acme, version, advice):
    with pytest.raises(Invalid, match=advice):
        bind(acme, pointer="/version", **version)


def test_one_read_serves_a_bounded_number_of_selections(acme):
    document = acme.document("tool", "rollback")
    for part in "abcd":
        acme.put("tool", document | {"name": part, "version": READER | {"select": part}})
    with pytest.raises(Invalid, match="4 different parts"):
        bind(acme, select="e")


def test_a_reader_that_is_refused_fails_the_write_and_does_not_call_it_stale(acme, deploys):
    asked = acme.ask(object_version="7")
    acme.decide("cho", asked)
    deploys.on_read = lambda request: (401, {})
    run_worker()
    assert (acme.status(asked), deploys.writes) == ("failed", [])
