import asyncio
from base64 import b64encode

import pytest
from django.conf import settings


@pytest.mark.anyio
async def test_an_admin_goes_from_a_kubeconfigs_values_to_working_tools(acme, cluster_access, browser, origin):
    session = (await asyncio.to_thread(acme.browser, "ana")).cookies[settings.SESSION_COOKIE_NAME]
    page = await browser.open("about:blank")
    await page.context.add_cookies([{"name": session.key, "value": session.value, "url": origin}])
    await page.goto(f"{origin}/admin/")
    await page.get_by_role("link", name="Packs").click()
    await page.get_by_role("link", name="Set up Kubernetes").click()
    await page.get_by_label("URL").fill(cluster_access["url"])
    await page.get_by_text("Private CA or client certificate").click()
    identity = cluster_access["client_certificate"]
    for label, pem in {"Certificate authority": cluster_access["ca"], "Its private key": identity["secret"]}.items():
        await page.get_by_label(label).fill(b64encode(pem.encode()).decode())
    await page.get_by_label("sre").check()
    await page.get_by_role("button", name="Add and test").click()
    await page.get_by_text("Give both the certificate and its key").wait_for()
    await page.get_by_label("Client certificate").fill(identity["certificate"])
    await page.get_by_role("button", name="Add and test").click()
    await page.get_by_text("A test call of kubernetes_list_namespaces worked.").wait_for()
    result = await asyncio.to_thread(lambda: acme.host().call("kubernetes_list_namespaces"))
    assert "default" in result["structuredContent"]["namespaces"]
    assert browser.errors == []
