"""Edits that take long: they hold up nobody, show their progress, and outlive their process."""

import json
import threading
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.utils import timezone

from catalog.editing import bundles, uploads
from catalog.editing.editor import Overtaken, editing
from catalog.editing.kinds import MEMBERS, RUNBOOKS
from catalog.editing.kinds.base import OPERATOR, Author
from catalog.models import EditJob, Upload
from console import jobs
from gateway.changes import reviews
from tests.console.test_uploads import accept, upload
from tests.support.world import eventually


def admin_of(world):
    return Author(world.email("ana"), "console")


def runbooks(world, count):
    listed = [{"uri": f"runbook://r{number}", "text": "Text"} for number in range(count)]
    return json.dumps({"format": 1, "tenant": {"slug": world.slug}, "runbooks": listed})


def meanwhile(work):
    done = []
    thread = threading.Thread(target=lambda: done.append(work()) or connection.close())
    thread.start()
    thread.join(20)
    return done[0]


def test_while_a_large_edit_is_open_other_tenants_edit_and_its_own_calls_go_on(acme, other):
    host, gone = acme.host("cho"), acme.host("ben")
    theirs = json.dumps(
        {"format": 1, "tenant": {"slug": other.slug}, "runbooks": [{"uri": "runbook://theirs", "text": "b"}]}
    )
    with acme.scope(), editing(admin_of(acme), large=True) as editor:
        editor.put(RUNBOOKS, {"uri": "runbook://mine", "text": "a"})
        editor.put(MEMBERS, {"email": acme.email("new"), "groups": ["fresh"]})
        assert meanwhile(lambda: bundles.apply(theirs, by=OPERATOR))
        assert not meanwhile(lambda: host.call("get_service", name="api"))["isError"]
        editor.remove(MEMBERS, acme.email("ben"))
    assert [
        world.document("runbook", f"runbook://{name}")["text"] for world, name in ((acme, "mine"), (other, "theirs"))
    ] == ["a", "b"]
    assert (acme.actor("new").groups, len(acme.events("access.revoked"))) == ({"everyone", "fresh"}, 1)
    assert gone.post("tools/list").status_code == 401


def test_a_large_edit_never_overwrites_one_that_overtook_it(acme):
    def edit():
        with acme.scope(), editing(admin_of(acme), large=True) as editor:
            editor.put(RUNBOOKS, {"uri": "runbook://checkout", "text": "Mine"})
            # On PostgreSQL the other edit waits its turn instead.
            if connection.vendor == "sqlite":
                meanwhile(lambda: acme.edit("runbook", "runbook://checkout", text="Theirs"))

    if connection.vendor == "sqlite":
        with pytest.raises(Overtaken):
            edit()
        assert acme.document("runbook", "runbook://checkout")["text"] == "Theirs"
    with acme.scope():
        assert len(bundles.apply(runbooks(acme, 2), by=admin_of(acme))) == 2


def test_an_upload_shows_its_progress_and_a_second_click_applies_nothing_more(acme, monkeypatch):
    admin, may_go_on, apply = acme.browser("ana"), threading.Event(), uploads.accept
    review = upload(admin, runbooks(acme, 150))
    monkeypatch.setattr(jobs, "SECONDS_TO_WAIT", 0)
    monkeypatch.setattr(uploads, "accept", lambda *given, **more: may_go_on.wait(20) and apply(*given, **more))
    page = accept(admin, review)
    assert ("<progress" in page.text, "is under way" in admin.get("/admin/").text) == (True, True)
    assert accept(admin, review).request["PATH_INFO"] == page.request["PATH_INFO"]
    may_go_on.set()
    eventually(lambda: "150 changes made" in admin.get(page.request["PATH_INFO"], follow=True).text)
    assert "was applied" in admin.get(review.redirect_chain[-1][0], follow=True).text
    assert len(acme.events("runbook.created", actor=acme.email("ana"))) == 150


def test_a_worker_takes_over_a_job_whose_process_died(acme):
    def has_preview():
        with acme.scope():
            return Upload.objects.get().preview

    with acme.scope():
        given = {"upload": uploads.stage(runbooks(acme, 1), prune=False, by=admin_of(acme)).pk}
        due_at = timezone.now() - timedelta(seconds=1)
        EditJob.objects.create(id=uuid4(), author=acme.user("ana"), task="check_upload", given=given, due_at=due_at)
    jobs.resume_abandoned()
    eventually(has_preview)


def test_a_large_change_is_approved_without_holding_up_other_tenants(acme, other, monkeypatch):
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    bundle = json.loads(runbooks(acme, 30)) | {"members": [{"email": acme.email("ben"), "roles": ["approver"]}]}
    change, make_again, saved = acme.send("ana", "post", "bundle/", bundle).json()["id"], reviews.make_again, []

    def with_another_edit(approval, editor):
        make_again(approval, editor)
        saved.append(meanwhile(lambda: other.put("runbook", {"uri": "runbook://theirs", "text": "b"})))

    monkeypatch.setattr(reviews, "make_again", with_another_edit)
    acme.review("gil", change)
    assert (len(saved), acme.actor("ben").roles) == (1, {"approver"})
    assert [event.data["reviewed_by"] for event in acme.events("runbook.created")[-30:]] == [acme.email("gil")] * 30
    assert acme.events("change.ended")[0].outcome == "applied"
