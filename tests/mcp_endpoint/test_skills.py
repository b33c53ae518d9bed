"""Runbooks through the Skills extension. The SDK's client checks each entry, digest and front matter."""

from contextlib import asynccontextmanager

import pytest
from asgiref.sync import async_to_sync
from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp.extensions.skills.client import SkillsClientExtension

from mcp_endpoint.methods import content
from tests.support.host import RpcFailure, events

pytestmark = pytest.mark.once

CHECKOUT = "skill://checkout/SKILL.md"


@asynccontextmanager
async def skills_of(host, mode="auto"):
    async with Client(host.url, auth=BearerAuth(host.token), mode=mode, extensions=[SkillsClientExtension()]) as client:
        yield client.extension(SkillsClientExtension)


@async_to_sync
async def load_all(host, mode="auto"):
    """Each skill's description and verified text, by its name."""
    async with skills_of(host, mode) as skills:
        listed = (await skills.list_skills()).skills
        assert [(await skills.get_skill(skill.uri)).skill for skill in listed] == listed
        return {skill.name: (skill.description, (await skills.read_file(skill)).text) for skill in listed}


def listed(host):
    return [skill["uri"] for skill in host.rpc("skills/list")["skills"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_loads_a_runbook_as_a_skill_and_the_read_is_audited(acme, mode):
    front = '---\nname: "checkout"\ndescription: "Checkout"\n---\n\n'
    assert load_all(acme.host(), mode) == {"checkout": ("Checkout", f"{front}# When checkout fails")}
    [event] = acme.events("runbook.read")
    assert (event.subject, event.outcome, event.data["asked_as"]) == ("runbook://checkout", "succeeded", CHECKOUT)


def test_any_uri_title_and_text_make_a_valid_skill_of_their_own(acme, monkeypatch):
    monkeypatch.setattr(content, "PAGE_SIZE", 4)
    uris = ["runbook://a/b", "runbook://a-b", "runbook://A-b", "wiki://a-b", "runbook://1e3", "runbook://%E6%97%A5"]
    uris += ["runbook://", f"runbook://{'long-' * 40}1", f"runbook://{'long-' * 40}2"]
    text = "---\nname: other\nallowed-tools: Bash\n---\r\nZürich 🚦\r\n"
    description = 'no: "x" \\n #\n---\nhooks: y\u2028\ufeff\x7f 🚦' + "é" * 2000
    for uri in uris:
        acme.expose({"uri": uri, "description": description, "text": text}, "runbook")
    skills = load_all(acme.host())
    assert (len(skills), {"a-b", "1e3"} <= skills.keys()) == (len(uris) + 1, True)
    assert skills["a-b"][0].startswith('no: "x" \\n # --- hooks: y \ufeff\x7f 🚦é')
    assert skills["a-b"][1].endswith(f'…"\n---\n\n{text}')


def test_an_edit_changes_the_digest_and_is_told_to_a_subscriber(acme):
    host = acme.host()
    before = host.rpc("skills/get", {"uri": CHECKOUT})
    with host.stream("subscriptions/listen", {"notifications": {"resourceSubscriptions": [CHECKOUT]}}) as stream:
        messages = events(stream)
        next(messages)
        acme.edit("runbook", "runbook://checkout", text="New")
        assert next(messages)["params"]["uri"] == CHECKOUT
    after = host.rpc("skills/list")
    assert (after["skills"] != [before["skill"]], before["ttlMs"], after["ttlMs"]) == (True, 0, 0)
    assert load_all(host)["checkout"][1].endswith("\nNew")


def test_only_fixed_markdown_of_our_own_is_a_skill_and_no_runbook_is_listed_twice(acme, deploys):
    acme.put("connection", {"name": "wiki", "type": "mcp", "url": deploys.url})
    for document in (
        {"uri": "runbook://services/{name}", "text": "# {{ name }}"},
        {"uri": "runbook://diagram", "mime_type": "image/png", "base64": True, "text": "iVBORw0KGgo="},
        {"uri": "runbook://limits", "mime_type": "application/json", "text": "{}"},
        {"uri": "runbook://wiki", "connection": "wiki"},
    ):
        acme.expose(document, "runbook")
    assert (listed(acme.host()), len(acme.host().rpc("resources/list")["resources"])) == ([CHECKOUT], 4)


def test_a_runbook_that_has_a_skills_uri_keeps_it(acme):
    acme.expose({"uri": CHECKOUT, "text": "Its own"}, "runbook")
    assert acme.host().rpc("resources/read", {"uri": CHECKOUT})["contents"][0]["text"] == "Its own"
    assert [text.rpartition("\n")[2] for _, text in load_all(acme.host()).values()] == ["Its own"]


@pytest.mark.parametrize("method", ["skills/get", "resources/read"])
def test_a_hidden_skill_looks_like_one_that_does_not_exist(acme, method):
    host, said = acme.host("ana"), []
    for name in ("checkout", "missing"):
        with pytest.raises(RpcFailure) as failure:
            host.rpc(method, {"uri": f"skill://{name}/SKILL.md"})
        said.append((failure.value.code, failure.value.message.replace(name, "")))
    assert (said[0], said[0][0], listed(host)) == (said[1], -32602, [])


@pytest.mark.parametrize(
    ("method", "params"), [("skills/get", {}), ("skills/get", {"uri": []}), ("skills/list", {"cursor": 5})]
)
def test_malformed_params_are_refused(acme, method, params):
    assert acme.host().post(method, params).json()["error"]["code"] == -32602
