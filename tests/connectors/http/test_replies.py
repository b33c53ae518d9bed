"""What a model needs from a response, beside its body."""

import io
import json
import re
import zipfile

import pytest
from django.utils import timezone

from gateway.models import CutResult
from tests.support.database import everything_stored
from tests.support.host import operation


def read(world, deploys, *answer):
    deploys.on_read = lambda request: answer
    return world.host().call("get_service", name="a")


def words(result):
    return "\n".join(block["text"] for block in result["content"])


def test_the_next_page_is_named_without_the_credential_that_its_link_holds(acme, deploys):
    link = '</x?cursor=c9>; rel="last", </x?ids=1,2&cursor=c2&key=upstream-secret-123>; rel="next"'
    result = read(acme, deploys, 200, [1, 2], {"Link": link})
    assert "not the last page" in words(result)
    assert result["structuredContent"]["_notes"]["next_page"].startswith("/x?ids=1,2&cursor=c2")
    assert "upstream-secret" not in json.dumps(result)
    assert "page" not in words(read(acme, deploys, 200, [1], {"Link": '</x>; rel="prev"'}))


def test_location_and_retry_after_reach_the_model(acme, deploys):
    assert "Retry-After: 120" in words(read(acme, deploys, 429, {}, {"Retry-After": "120"}))
    deploys.on_read, deploys.on_write = None, lambda request: (201, b"", {"Location": "/notes/77"})
    assert "Location: /notes/77" in words(acme.host().status(acme.ask(name="sandbox")))


def workbook():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("sheet.xml", "<row/>")
    return file.getvalue()


@pytest.mark.parametrize(
    ("media_type", "body", "expected"),
    [
        ("text/plain; charset=latin1", "café".encode("latin-1"), "café"),
        ("text/plain; charset=GB2312", "你好".encode("gb2312"), "你好"),
        ("text/plain", "café".encode("utf-16"), "café"),
        ("text/plain; charset=punycode", b"abc-", "abc-"),
        ("application/octet-stream", "\x1b[31mé failed\n".encode(), "\x1b[31mé failed\n"),
        (
            "application/vnd.ms-excel",
            workbook(),
            "[The response is a file (application/vnd.ms-excel) that cannot be shown.]",
        ),
    ],
)
def test_text_is_decoded_and_a_file_is_not(acme, deploys, media_type, body, expected):
    assert words(read(acme, deploys, 200, body, {"Content-Type": media_type})) == expected


def read_on(host, result):
    text = result["content"][0]["text"]
    while note := re.search(r'read_result with id "(.+)" and offset (\d+)', words(result)):
        result = host.call("read_result", id=note[1], offset=int(note[2]))
        text += result["content"][0]["text"]
    return text


def test_a_cut_read_can_be_read_on_by_its_caller_for_a_while(acme, deploys, other):
    body = "".join(f"line {n} é\n" for n in range(12_000))
    first = read(acme, deploys, 200, body.encode(), {"Content-Type": "text/plain"})
    assert (read_on(acme.host(), first), len(deploys.received)) == (body, 1)
    assert "line 11999" not in everything_stored()

    key = re.search(r'id "(.+)"', words(first))[1]
    assert [host.call("read_result", id=key)["isError"] for host in (acme.host(), acme.host("cho"), other.host())] == [
        False,
        True,
        True,
    ]
    acme.edit("toolset", "oncall", tools=["rollback"])
    assert acme.host().call("read_result", id=key)["isError"]
    acme.edit("toolset", "oncall", tools=["get_service"])
    with acme.scope():
        CutResult.objects.update(expires_at=timezone.now())
    assert acme.host().call("read_result", id=key)["isError"]
    assert [event.outcome for event in acme.events(subject="read_result")][-1] == "not_found"


def test_a_cut_write_can_be_read_on_without_being_sent_again(acme, deploys):
    deploys.on_write = lambda request: (200, {"log": "x" * 90_000})
    result = acme.host().call("rollback", name="sandbox", release="1", operation_key="k")
    assert operation(result)["status"] == "succeeded"
    assert (json.loads(read_on(acme.host(), result)), len(deploys.writes)) == ({"log": "x" * 90_000}, 1)


def test_a_tenants_own_tool_keeps_the_name_read_result(acme):
    acme.expose(
        {"name": "read_result", "kind": "read", "connection": "deploys", "http": {"method": "GET", "path": "/own"}}
    )
    assert acme.host().call("read_result")["structuredContent"]["name"] == "own"
    assert [tool["name"] for tool in acme.host().rpc("tools/list")["tools"]].count("read_result") == 1
