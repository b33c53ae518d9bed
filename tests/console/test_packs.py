import pytest

from catalog.imports.packs import loader
from tests.support.upstream import Upstream

pytestmark = pytest.mark.once
PAGE = "/admin/packs/?pack=alertmanager"


@pytest.fixture
def service(start):
    service = start(Upstream())
    service.answer = lambda request: (200, {"versionInfo": {"version": "0.25.0"}})
    return service


def add(world, url, **fields):
    return world.browser("ana").post(PAGE, {"url": url, "name": "alertmanager"} | fields, follow=True)


def test_the_page_shows_what_each_pack_adds(acme):
    ana = acme.browser("ana")
    for pack in map(loader.load, loader.names()):
        assert f'href="?pack={pack.name}"' in ana.get("/admin/packs/").text
        page = ana.get(f"/admin/packs/?pack={pack.name}").text
        assert all(tool["name"] in page for tool in pack.contents["tools"])
    for query in ("pack=none", "pack=gitea&added=none"):
        assert ana.get(f"/admin/packs/?{query}").status_code == 404


def test_one_form_adds_a_pack_tests_it_and_gives_it_only_to_the_chosen_groups(acme, service):
    page = add(acme, service.url, token="the-token-123", groups=["sre"]).text
    assert all(words in page for words in ("Added 16 items", "get_status worked", "given to sre", "Connect a host"))
    assert [request.headers["Authorization"] for request in service.received] == ["Bearer the-token-123"]
    assert "the-token-123" not in page
    assert ["alertmanager_list_alerts" in acme.host(name).tools() for name in ("ben", "fay")] == [True, False]
    assert "nothing was changed" in add(acme, service.url, token="the-token-123", groups=["sre"]).text


def test_a_refused_credential_is_reported_with_the_way_to_correct_it(acme, service):
    service.answer = lambda request: (401, {})
    page = add(acme, service.url, token="the-wrong-token").text
    assert all(words in page for words in ("failed", "HTTP 401", "edit the connection", "given to nobody"))


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"another": "service"}])
def test_an_answer_from_something_else_is_not_a_success(acme, service, body):
    service.answer = lambda request: (200, body)
    assert "Check the URL" in add(acme, service.url).text


@pytest.mark.parametrize(
    ("fields", "marked"),
    [
        ({"url": "host.example"}, "url"),
        ({"name": "Two words"}, "name"),
        ({"name": "deploys"}, "name"),
        ({"name": "oncall"}, "name"),
        ({"ca": "not a certificate"}, "ca"),
        ({"certificate": "without its key"}, "key"),
    ],
)
def test_a_mistake_marks_its_field_adds_nothing_and_loses_no_token(acme, fields, marked):
    before = len(acme.events(action__endswith=".created"))
    response = add(acme, **{"url": "https://host.example", "token": "typed-once"} | fields)
    assert list(response.context["form"].errors) == [marked]
    assert 'value="typed-once"' in response.text
    assert len(acme.events(action__endswith=".created")) == before
