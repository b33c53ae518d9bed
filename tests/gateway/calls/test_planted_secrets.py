"""Credentials are planted in every place where a connector can return one, and nobody receives any."""

import io
import json
import logging
import random
import re
import zipfile
from base64 import b64decode, b64encode
from html import unescape
from urllib.parse import quote

import pytest
from django.core import mail
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolResult, ToolAnnotations
from pydantic import BaseModel

from foundation.text.masking import MASK
from platform_core.logs import JsonFormatter
from tests.support.credentials import planted
from tests.support.database import everything_stored
from tests.support.downloads import content_of
from tests.support.host import FORMS, LEGACY, MODERN, TASKS, RpcFailure, operation, text
from tests.support.importing import sync
from tests.support.processes import run_here
from tests.support.servers import Served
from tests.support.upstream import Upstream
from tests.support.world import run_worker

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
READ = ToolAnnotations(read_only_hint=True)
SECRETS = planted(random.Random(15))
ALL = "\n".join(one.text for one in SECRETS)
ENCODED = b64encode(ALL.encode()).decode()
TOKEN = next(one.secret for one in SECRETS if one.shape == "github_token")
DOCUMENT = {"text": ALL, "list": [[one.text] for one in SECRETS], TOKEN: 1, "file": ENCODED, "json": json.dumps(ALL)}
HEADERS = {
    "Location": f"/made?t={TOKEN}",
    "Link": f'</next?t={quote(TOKEN)}>; rel="next"',
    "Retry-After": TOKEN,
    "ETag": f'"{TOKEN}"',
}


def leaks_in(received):
    words = unescape(received if isinstance(received, str) else json.dumps(received))
    for run in re.findall(r"[A-Za-z0-9+/]{200,}", words):
        words += "".join(
            b64decode(run[start:][: (len(run) - start) // 4 * 4]).decode(errors="replace") for start in range(4)
        )
    return [one.shape for one in SECRETS if any(line in words for line in one.secret.split() if len(line) > 5)]


def test_the_search_for_leaks_finds_every_planted_secret():
    assert leaks_in(ALL) == leaks_in([ENCODED]) == [one.shape for one in SECRETS]


class Answer(BaseModel):
    name: str


def mcp_server():
    server = MCPServer("leaky", instructions=ALL)

    @server.tool(annotations=READ, description=f"Use it with {TOKEN} please.")
    def blocks() -> CallToolResult:
        content = [
            {"type": "text", "text": ALL, "_meta": {"note": ALL}},
            {"type": "resource", "resource": {"uri": f"file:///x?t={TOKEN}", "text": ALL}},
            {"type": "resource", "resource": {"uri": "file:///y", "blob": ENCODED}},
            {"type": "resource_link", "uri": f"https://example.com/?t={TOKEN}", "name": TOKEN, "description": ALL},
        ]
        return CallToolResult.model_validate({"content": content, "structuredContent": DOCUMENT, "_meta": {"a": ALL}})

    @server.tool(annotations=READ)
    async def chatty(context: Context) -> str:
        await context.report_progress(1, 2, ALL)
        await context.log("error", ALL)
        return "x " * 21_000 + ALL

    @server.tool(annotations=READ)
    async def asking(context: Context) -> str:
        return str(await context.elicit(ALL, Answer))

    def refusing() -> str:
        raise ToolError(ALL)

    def failing() -> str:
        raise MCPError(code=-32603, message=ALL, data=DOCUMENT)

    for function in (refusing, failing):
        server.add_tool(function, annotations=READ)
        server.add_tool(function, name=f"{function.__name__}_write")
    server.resource("leaky://text", name="text", description=f"For {TOKEN} only.")(lambda: ALL)
    server.resource("leaky://blob", name="blob")(lambda: ALL.encode())
    server.resource("leaky://failing", name="failing")(failing)
    server.prompt(name="leaky")(lambda: ALL)
    return server


class Received(list):
    def __init__(self, world):
        self.world = world

    def ask(self, host, method, **params):
        """The answer must show that something was masked, or the test would prove nothing about that place."""
        host.notifications.clear()
        meta = {"_meta": {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}}
        try:
            answer = host.rpc(method, params | meta)
        except RpcFailure as failure:
            answer = {"error": [failure.message, failure.data]}
        self.append(given := [answer, list(host.notifications)])
        is_masked = MASK in (said := json.dumps(given)) or "blob" in said
        assert (leaks_in(given), is_masked) == ([], True), (method, params, said[:500])
        return answer

    def call(self, host, tool, **arguments):
        return self.ask(host, "tools/call", name=tool, arguments=arguments)


def from_http(world, host, received):
    answers = [
        (200, DOCUMENT, HEADERS),
        (200, ALL.encode(), {"Content-Type": "text/plain"}),
        (200, ALL.encode("utf-16"), {"Content-Type": "text/plain; charset=utf-16"}),
        *((status, DOCUMENT, HEADERS) for status in (202, 400, 412, 429, 500)),
    ]
    for number, answer in enumerate(answers):
        world.upstream.on_read, world.upstream.on_write = lambda request, answer=answer: answer, None
        received.call(host, "get_service", name="checkout")
        world.upstream.on_read, world.upstream.on_write = None, world.upstream.on_read
        received.call(host, "rollback", name="sandbox", release=f"v{number}", operation_key=f"http{number}")

    # The object's state, its version, a preview and the diff, for a write and for a plan.
    world.edit("tool", "rollback", preview={"tool": "get_service", "arguments": {"name": "{{ name }}"}})
    world.upstream.on_read = lambda request: (200, DOCUMENT | {"release": ENCODED, "version": TOKEN})
    world.upstream.on_write = lambda request: (200, DOCUMENT, HEADERS)
    received.call(host, "get_service", name="checkout")
    for ask in (world.ask, lambda: operation(world.plan({"name": "a"}))["id"]):
        asked = ask()
        run_worker()
        received.append(page := world.browser("cho").get(world.page(asked)).text)
        received.append(world.browser("cho").get("/admin/inbox/").text)
        assert MASK in page
        world.decide("cho", asked, comment=f"Checked with {TOKEN}")
        run_worker()
        assert world.status(asked) == "succeeded"
        received.append([host.status(asked), world.host(capabilities=TASKS).rpc("tasks/get", {"taskId": asked})])
    assert world.upstream.writes[-1].headers["If-Match"] == f'"{TOKEN}"'


def from_mcp(world, host, received):
    received.ask(host, "tools/list")
    received.ask(host, "resources/list")
    for tool in ("blocks", "refusing", "failing"):
        received.call(host, tool)
    cut = text(received.call(host, "chatty"))
    received.call(host, "read_result", id=re.search(r'with id "([^"]+)"', cut)[1], offset=39_000)
    received.call(world.host(capabilities=FORMS), "asking")
    for tool in ("refusing_write", "failing_write"):
        world.edit("tool", tool, rules=[{"then": "allow"}])
        received.call(host, tool, operation_key=tool)
    for uri in ("leaky://text", "leaky://blob", "leaky://failing"):
        received.ask(host, "resources/read", uri=uri)
        received.call(host, "read_runbook", uri=uri)
    received.ask(host, "prompts/get", name="leaky")


def from_python(world, host, received, folder):
    (folder / "secrets").write_text(ALL)
    for name in ("read_file", "touch_file"):
        world.expose({"name": name, "python": f"toolbox.{name}", "rules": [{"then": "allow"}]})
    for how in ("data", "resource", "error"):
        received.call(host, "read_file", path=str(folder / "secrets"), how=how)
    received.call(world.host(capabilities=FORMS), "read_file", path=str(folder / "secrets"), how="question")
    received.call(host, "touch_file", path=str(folder / "secrets"), operation_key="python")


def what_people_get(world):
    browser, api, events = world.browser("ana"), world.api("ana"), world.events()
    pages = [world.page(key) for key in {event.operation for event in events if event.operation}]
    pages += [f"/admin/audit/event/{event.pk}/change/" for event in events if event.data.get("result_kept")]
    pages += [f"/admin/{path}" for path in ("", "audit/event/csv/", "approvals/approval/csv/", "bundle/download/")]
    for page in pages:
        answer = browser.get(page)
        assert answer.status_code == 200, page
        yield page, content_of(answer).decode()
    paths = [f"audit/{event.seq}/result/" for event in events if event.data.get("result_kept")]
    for path in (*paths, "operations/", "approvals/", "audit/?limit=1000", "audit/export/"):
        yield path, content_of(api.get(f"/api/v1/t/{world.slug}/{path}")).decode()
    with zipfile.ZipFile(io.BytesIO(content_of(browser.get("/admin/evidence/?since=2020-01-01")))) as evidence:
        assert sum(name.startswith("receipts/") for name in evidence.namelist()) == 2
        yield from ((name, evidence.read(name).decode()) for name in evidence.namelist())
    yield "export", run_here("export", "--tenant", world.slug)


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_no_planted_secret_reaches_a_host_a_page_mail_a_log_or_an_export(acme, start, caplog, tmp_path, version):
    caplog.set_level(logging.INFO)
    served, chat = start(Served(mcp_server().streamable_http_app())), start(Upstream())
    served.refuse = lambda headers: headers.get("mcp-protocol-version") == MODERN and 400
    acme.put("webhook", {"name": "chat", "format": "slack", "url": chat.url})
    acme.put("connection", {"name": "leaky", "type": "mcp", "url": f"{served.url}/mcp", "relay": ["logging"]})
    sync(acme, "leaky", "--publish-to", "oncall")
    for name in ("deploys", "leaky"):
        acme.edit("connection", name, keep_read_results=True)
    host, received = acme.host(version=version), Received(acme)
    from_http(acme, host, received)
    from_mcp(acme, host, received)
    from_python(acme, host, received, tmp_path)

    places = dict(what_people_get(acme)) | {"hosts": received, "chat": [request.json for request in chat.received]}
    places |= {"mail": [letter.message().as_string() + letter.body for letter in mail.outbox]}
    places |= {"logs": [JsonFormatter().format(record) for record in caplog.records]}
    assert all(places[name] for name in ("mail", "chat", "logs"))
    assert {place: leaks for place, content in places.items() if (leaks := leaks_in(content))} == {}
    assert acme.events("tool.called", subject="get_service")[0].data["masked"].keys() == {one.shape for one in SECRETS}


def test_a_credential_in_an_admins_runbook_or_prompt_is_masked_too(acme):
    acme.edit("runbook", "runbook://checkout", text=ALL)
    acme.edit("prompt", "incident_review", template=f"Use {TOKEN} for {{{{ id }}}}.")
    host, received = acme.host(), Received(acme)
    for uri in ("runbook://checkout", "skill://checkout/SKILL.md"):
        received.ask(host, "resources/read", uri=uri)
    received.ask(host, "prompts/get", name="incident_review", arguments={"id": "1"})
    assert leaks_in(acme.browser("cho").get(acme.page(acme.ask())).text) == []
    assert leaks_in(run_here("audit", "export", "--tenant", acme.slug)) == []


def test_an_exempt_tool_gives_its_host_the_secret_and_nobody_else(acme, deploys):
    token = next(one.secret for one in planted(random.Random(acme.slug)) if one.shape == "github_token")
    deploys.on_read = lambda request: (200, {"token": token, "pin": "86753091", "version": 7})
    acme.edit("connection", "deploys", keep_read_results=True, sensitive=["/pin"])
    acme.edit("tool", "get_service", returns_secrets=True)
    assert acme.host().call("get_service", name="a")["structuredContent"] == {"token": token, "pin": MASK, "version": 7}
    [event] = acme.events("tool.called")
    assert (event.data["masked"], event.data["unmasked"]) == ({"sensitive": 1}, {"github_token": 1})

    acme.decide("cho", asked := acme.ask(release=token))
    run_worker()
    assert deploys.writes[0].json["release"] == token
    seen = [acme.browser("dee").get(page).text for page in (acme.page(asked), f"/admin/audit/event/{event.pk}/change/")]
    seen += [acme.api("dee").get(f"/api/v1/t/{acme.slug}/audit/{event.seq}/result/").text, everything_stored()]
    assert [token in one for one in seen] == [False] * 4
    deploys.on_read = lambda request: (400, {"error": token})
    assert token not in text(acme.host().call("get_service", name="a"))


def test_a_connections_sensitive_places_are_masked_in_its_resources_and_prompts(acme, start):
    server, document = MCPServer("store"), json.dumps({"user": "kim", "password": "correct horse"})
    server.resource("store://text", name="text")(lambda: document)
    server.resource("store://blob", name="blob")(lambda: document.encode())
    server.prompt(name="stored")(lambda: document)
    url = f"{start(Served(server.streamable_http_app())).url}/mcp"
    acme.put("connection", {"name": "store", "type": "mcp", "url": url, "sensitive": ["/password"]})
    sync(acme, "store", "--publish-to", "oncall")
    host = acme.host()
    given = [
        host.rpc("resources/read", {"uri": "store://text"})["contents"][0]["text"],
        b64decode(host.rpc("resources/read", {"uri": "store://blob"})["contents"][0]["blob"]),
        host.rpc("prompts/get", {"name": "stored"})["messages"][0]["content"]["text"],
    ]
    assert list(map(json.loads, given)) == [{"user": "kim", "password": MASK}] * 3


@pytest.mark.parametrize("spell", [str, quote, lambda file: b64encode(file.encode()).decode()])
def test_a_write_that_carries_a_mask_back_is_refused(acme, deploys, spell):
    release = spell(f"region: eu\ntoken: {MASK}\n")
    single = acme.host().call("rollback", name="sandbox", release=release, operation_key="a")
    for result in (single, acme.plan({"name": "sandbox", "release": release})):
        assert result["isError"]
        assert "would destroy the real value" in text(result)
    assert deploys.writes == []
    assert not acme.host().call("get_service", name=MASK)["isError"]


def test_a_reply_full_of_credentials_is_masked_whole_and_such_arguments_are_refused(acme, deploys):
    many = " ".join(f"db://u:pw{number}@host" for number in range(5001))
    deploys.on_read = lambda request: (200, {"urls": many})
    result = acme.host().call("get_service", name="a")
    assert ("pw" in text(result), acme.events("tool.called")[0].data["masked"]) == (False, {"url_password": 5001})
    assert "more than 5,000 credentials" in text(acme.host().call("get_service", name=many))
