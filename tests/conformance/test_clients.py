import pytest

from tests.conformance.tenant import fixtures_tenant
from tests.support.node import FOLDER, node

pytestmark = pytest.mark.once


@pytest.mark.parametrize(("major", "version"), [("1", "2025-11-25"), ("2", "2026-07-28")])
def test_the_typescript_client(major, version):
    host = fixtures_tenant().host()
    with node("use.mjs", major, host.url, TOKEN=host.token) as client:
        assert client.says(f"Heard of the edit in {version}.").output.startswith("Region: Zürich\nHello, Ada!\n")


def test_the_inspector(tmp_path):
    host = fixtures_tenant().host()
    target = (host.url, "--transport", "http", "--header", f"Authorization: Bearer {host.token}")
    call = ("--method", "tools/call", "--tool-name", "greet", "--tool-arg", "name=Ada")
    with node(FOLDER / "node_modules/.bin/mcp-inspector", "--cli", *target, *call, HOME=tmp_path) as inspector:
        assert inspector.says("Hello, Ada!").process.wait(30) == 0
