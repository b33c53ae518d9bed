import pytest

from catalog.formats import yamltext
from tests.support.host import text
from tests.support.importing import sync
from tests.support.upstream import Upstream


@pytest.fixture
def service(acme, start):
    running = start(Upstream())
    acme.put("connection", {"name": "api", "url": running.url})
    return running


@pytest.fixture
def load(acme, service, tmp_path):
    """Imports a description of these paths, and returns the command's report."""

    def run(paths, *options, **root):
        file = tmp_path / "api.yaml"
        file.write_text(yamltext.dump(({} if "swagger" in root else {"openapi": "3.0.3"}) | root | {"paths": paths}))
        return sync(acme, "api", "--openapi", file, *options)

    return run


@pytest.fixture
def sent(acme, service, load):
    """Imports one operation, calls it, and returns what reached the service."""

    def run(method, path, operation, arguments, **root):
        report = load({path: {method: {"operationId": "op", **operation}}}, "--publish-to", "oncall", **root)
        assert report.startswith("new tool op"), report
        acme.edit("tool", "op", rules=[{"then": "allow"}])
        result = acme.host().call("op", **arguments, **({} if method == "get" else {"operation_key": "k"}))
        return service.received[0] if service.received else text(result)

    return run
