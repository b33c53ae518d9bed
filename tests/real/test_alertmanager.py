"""Alertmanager has no versions, and answers a mistake with HTTP 500."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from tests.real.job import POINTS, Tap, run_main_job, run_with_change, set_up
from tests.support.host import operation

TOOLS = """
- name: get_silence
  kind: read
  http: {method: GET, path: "/api/v2/silence/{id}"}
  input_schema: {type: object, properties: {id: {type: string}}}
- name: expire_silence
  http: {method: DELETE, path: "/api/v2/silence/{id}"}
  input_schema: {type: object, properties: {id: {type: string}}}
  version: {tool: get_silence, arguments: {id: "{{ id }}"}}
"""


@pytest.fixture
def silence(alertmanager):
    period = {"startsAt": timezone.now().isoformat(), "endsAt": (timezone.now() + timedelta(hours=1)).isoformat()}
    wanted = {"matchers": [{"name": "service", "value": "checkout", "isRegex": False}], **period}
    made = alertmanager.post("/api/v2/silences", json=wanted | {"createdBy": "ops", "comment": "Maintenance"})
    return {"id": made.json()["silenceID"]}


def stored(alertmanager, silence):
    return alertmanager.get(f"/api/v2/silence/{silence['id']}").json()


def test_an_approved_call_expires_the_silence(acme, alertmanager, silence, tmp_path):
    set_up(acme, alertmanager, TOOLS)
    run_main_job(acme, tmp_path, ("get_silence", silence), ("expire_silence", silence))
    assert stored(alertmanager, silence)["status"]["state"] == "expired"


@pytest.mark.parametrize("point", POINTS[:-1])
def test_a_digest_stands_in_for_the_version(acme, alertmanager, silence, start, point):
    def edit():
        changed = stored(alertmanager, silence) | {"comment": "Keep this until Monday"}
        alertmanager.post("/api/v2/silences", json=changed).raise_for_status()

    tap = start(Tap(alertmanager))
    set_up(acme, alertmanager, TOOLS, tap.url)
    ended = run_with_change(acme, tap, ("get_silence", silence), ("expire_silence", silence), point, edit)
    assert (ended.status, tap.writes, stored(alertmanager, silence)["status"]["state"]) == ("stale", [], "active")


def test_whoever_reconciles_reads_that_there_was_no_such_silence(acme, alertmanager):
    set_up(acme, alertmanager, TOOLS)
    acme.edit("tool", "expire_silence", version=None, rules=[{"then": "allow"}])
    ended = operation(acme.host().call("expire_silence", id=str(uuid4()), operation_key="k"))
    # Later releases answer 404, which needs nobody.
    is_shown = "silence not found" in acme.browser("ana").get(acme.page(ended["id"])).text
    assert (ended["status"], is_shown) in (("unknown", True), ("failed", False))
