"""Signing in Chromium with a virtual authenticator, against a real daphne process."""

import asyncio
import json

import pytest
from django.contrib.auth.hashers import make_password
from playwright.async_api import expect

from access.people.links import signin_link
from tenants.models import User
from tests.support.browser import PHONE, go, serious_findings
from tests.support.forging import forgeries
from tests.support.processes import alone, run_here, signalbox
from tests.support.world import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.once]
DEVICE = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True, "hasUserVerification": True}


@pytest.fixture
def with_device(acme, daphne, browser):
    """Passkeys need a host name."""

    async def open_as(name, **options):
        link = await asyncio.to_thread(lambda: signin_link(acme.user(name), by="tests"))
        page = await browser.open(
            daphne.url.replace("127.0.0.1", "localhost") + link[link.index("/accounts") :], **options
        )
        page.origin, tools = page.url[: page.url.index("/admin")], await page.context.new_cdp_session(page)
        await tools.send("WebAuthn.enable")
        device = await tools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE | {"isUserVerified": True}})
        page.knows_pin = lambda knows: tools.send("WebAuthn.setUserVerified", device | {"isUserVerified": knows})
        return page

    return open_as


async def press(page, button):
    await page.get_by_role("button", name=button, exact=True).click()


async def test_a_signed_approvals_receipt_verifies_offline_and_no_forgery_does(acme, with_device, tmp_path):
    await asyncio.to_thread(acme.put, "tenant", {"slug": acme.slug, "require_signed_approvals": True})
    asked, page = await asyncio.to_thread(acme.ask), await with_device("cho", timezone_id="Asia/Tokyo", **PHONE)
    await page.goto(page.origin + acme.page(asked))
    await expect(page.locator("time").first).to_contain_text("GMT+9")
    await go(page, "Add a passkey to approve")
    await page.get_by_label("Name").fill("Phone")
    assert await serious_findings(page) == []
    await press(page, "Add a passkey")

    await expect(page.get_by_text("Your passkey will sign")).to_be_visible()
    await page.knows_pin(False)
    await press(page, "Approve")
    await expect(page.get_by_text("nothing was recorded")).to_be_visible()
    await expect(page.get_by_text("Approve without signing")).to_have_count(0)
    await page.knows_pin(True)
    await page.get_by_role("button", name="Approve", exact=True).dblclick()
    await expect(page.get_by_text("signed with a passkey")).to_be_visible()
    await expect(page.locator("#status")).to_contain_text("succeeded")
    await asyncio.to_thread(check_offline, acme, asked, tmp_path)


def check_offline(world, asked, folder):
    key, file = folder / "key.pem", folder / "receipt.json"
    key.write_text(run_here("audit", "key"))
    receipt = json.loads(run_here("audit", "receipt", "--tenant", world.slug, asked))

    def verify(document):
        file.write_text(json.dumps(document))
        return signalbox("audit", "verify-receipt", file, "--key", key, check=False, **alone(folder / "nothing"))

    assert f"{world.email('cho')} approved: signed with the passkey" in verify(receipt).stderr
    for name, forged in forgeries(receipt):
        if name.endswith("new hashes"):
            refused = verify(forged)
            assert (refused.returncode, "does not hold" in refused.stderr) == (1, True), name
    assert not (folder / "nothing").exists()


async def test_a_passkey_for_signing_in_also_signs_and_can_be_skipped_where_that_is_allowed(acme, with_device):
    await asyncio.to_thread(
        User.objects.filter(email=acme.email("eve")).update,
        password=make_password("a long enough password", hasher="pbkdf2_sha256"),
    )
    host = await asyncio.to_thread(acme.host)
    first = await asyncio.to_thread(acme.ask, host)
    page = await with_device("eve")
    await page.goto(f"{page.origin}/accounts/2fa/webauthn/add/")
    await page.get_by_label("Password").fill("a long enough password")
    await press(page, "Confirm")
    await press(page, "Add")
    await asyncio.to_thread(eventually, lambda: acme.events("passkey.enrolled"))
    await page.wait_for_url(lambda url: "/add/" not in url)

    await page.goto(page.origin + acme.page(first))
    await page.knows_pin(False)
    await press(page, "Approve")
    await press(page, "Approve without signing")
    await expect(page.get_by_text("Your approval is recorded")).to_be_visible()
    await asyncio.to_thread(eventually, lambda: acme.status(first) == "succeeded")
    more = [await asyncio.to_thread(acme.ask, host, name=name) for name in "bc"]
    await page.knows_pin(True)
    await page.goto(f"{page.origin}/admin/inbox/")
    await press(page, "Tick all 2")
    await press(page, "Approve the ticked")
    await expect(page.get_by_text("You approved 2 requests")).to_be_visible()
    decided = await asyncio.to_thread(acme.events, "approval.decided")
    assert {event.operation: "signature" in event.data for event in decided} == {first: False} | dict.fromkeys(
        more, True
    )
