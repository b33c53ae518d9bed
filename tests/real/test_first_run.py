"""From an empty data folder to an approved write on Gitea, in a browser, with no YAML and no command after `serve`."""

import asyncio
import email
import email.policy
import re
import secrets

import pytest
from aiosmtpd.controller import Controller
from playwright.async_api import expect

from tests.real.test_gitea import Repository, encoded
from tests.support.browser import PHONE, go, serious_findings
from tests.support.host import Host, operation
from tests.support.processes import Server, alone, free_port
from tests.support.world import eventually

PASSWORD = "a long enough password"
FILE = "/api/v1/repos/ops/{repo}/contents/{file}"


class Mailboxes(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def link(self, to, part):
        def links():
            texts = (message.get_body(["plain"]).get_content() for message in self if message["To"] == to)
            return re.findall(rf"http\S+{part}\S+", "\n".join(texts))

        eventually(links)
        return links()[-1]


@pytest.fixture
def mail():
    smtp = Controller(Mailboxes(), hostname="127.0.0.1", port=free_port())
    smtp.start()
    yield smtp
    smtp.stop()


async def fill(scope, **fields):
    for label, value in fields.items():
        control = scope.get_by_label(re.compile(f"^{label.replace('_', ' ')}:?$")).filter(visible=True).last
        is_select = await control.evaluate("control => control.tagName") == "SELECT"
        await (control.select_option(label=value) if is_select else control.fill(value))


async def press(page, button, words):
    await page.get_by_role("button", name=button, exact=True).first.dblclick()
    await expect(page.get_by_text(words).first).to_be_visible(timeout=20_000)


async def add_row(page, field, **cells):
    rows = page.get_by_role("group", name=field, exact=True)
    await rows.get_by_role("button", name="Add").click()
    await fill(rows.get_by_role("listitem").last, **cells)


async def begin_tool(page, name, kind, method, *arguments):
    await go(page, "Tools")
    await go(page, "Add tool")
    await fill(page, Name=name, Kind=kind, Method=method, Path=FILE)
    for argument in arguments:
        await add_row(page, "Arguments", Name=argument)
        await page.get_by_label("Required").last.check()


@pytest.mark.anyio
async def test_from_an_empty_folder_to_an_approved_write(gitea, mail, browser, tmp_path):
    repository = Repository(gitea, secrets.token_hex(4))
    with Server(**alone(tmp_path / "home", EMAIL_URL=f"smtp://127.0.0.1:{mail.port}")) as server:
        page = await browser.open(re.search(r"http://localhost\S+set-up\S+", server.says("/set-up/").ready().output)[0])
        await fill(page, Your_email="ana@acme.example", Choose_a_password=PASSWORD, Tenant_name="Acme")
        await fill(page, Short_name="acme", Private_networks="127.0.0.0/8")
        await press(page, "Create the tenant", "Set up Acme")

        await go(page, "Add a connection")
        await expect(page.get_by_label("Secret:", exact=True)).to_be_hidden()
        await fill(page, Name="my gitea", URL=str(gitea.base_url), Credential="Bearer token", Secret=gitea.pack_token)
        await press(page, "Save", "Use up to 64 letters")
        await fill(page, Name="gitea")
        await press(page, "Save", "was added")

        await begin_tool(page, "get_file", "Read: it changes nothing", "GET", "repo", "file")
        await expect(page.get_by_label("Read the object with")).to_be_hidden()
        await press(page, "Save", "was added")
        await begin_tool(page, "update_file", "Write: it changes something", "PUT", "repo", "file", "content")
        await add_row(page, "Rules", When='args.file == "LICENSE"', Then="Deny")
        await add_row(page, "Rules", Then="Ask approvers", Expires_after="2h")
        await fill(page, Read_the_object_with="get_file", Its_version_is_at="/sha", Send_the_version_as="sha")
        await page.get_by_role("button", name="YAML").click()
        await expect(page.get_by_label("YAML:")).to_have_value(re.compile("expires: 2h"))
        await page.get_by_role("button", name="Fields").click()
        findings = await serious_findings(page)
        await press(page, "Save", "was added")

        await go(page, "Overview")
        await go(page, "Publish them")
        await page.get_by_role("button", name="Pick all tools shown").click()
        await press(page, "Save", "was added")
        await go(page, "Overview")
        await go(page, "Add an approver")
        await fill(page, Email="cho@acme.example")
        await press(page, "Save", "An invitation was sent to cho@acme.example")
        await go(page, "Connect a host")
        await go(page, "personal token")
        await fill(page, Name="My host")
        await press(page, "Create the token", "Copy this now")
        token, url = await page.locator("pre").all_inner_texts()
        await page.reload()
        await expect(page.get_by_text(token)).to_be_visible()

        phone = await browser.open(await asyncio.to_thread(mail.handler.link, "cho@acme.example", "/key/"), **PHONE)
        for box in await phone.locator("[type=password]").all():
            await box.fill(PASSWORD)
        await press(phone, "Save and sign in", "Recent writes")

        host, (_, where), (_, edit) = Host(url, token), repository.read, repository.write

        def ask(text):
            seen = {"object_version": host.call("get_file", **where)["structuredContent"]["sha"]}
            return operation(
                host.call("update_file", **edit | seen | {"content": encoded(text), "operation_key": text})
            )["id"]

        for text, is_overtaken in (("First", True), ("Second", False)):
            asked = await asyncio.to_thread(ask, text)
            # A request that is decided before its mail has left gets none.
            assert await asyncio.to_thread(mail.handler.link, "cho@acme.example", "/operations/")
            await phone.goto(f"{url.removesuffix('/mcp')}/operations/{asked}")
            if is_overtaken:
                repository.commit()
            await press(phone, "Approve", "has changed" if is_overtaken else "Your approval is recorded")
            ended = await asyncio.to_thread(host.status, asked, 20)
            assert operation(ended)["status"] == ("stale" if is_overtaken else "succeeded")
        assert repository.state() == ("Second", 3)
        assert sum("You were added" in message["Subject"] for message in mail.handler) == 1

        await go(page, "Operator")
        await expect(page.get_by_text("2 members · 2 tools")).to_be_visible()
        await expect(page.get_by_text("healthy")).to_be_visible()
        assert findings + await serious_findings(page) == []
        # The page of the request that went stale.
        assert ["409" in error for error in browser.errors] == [True]
