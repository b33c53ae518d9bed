import secrets
import time
from base64 import b64encode

import pytest

from tests.real.job import Tap
from tests.real.packs import PackUser
from tests.support.world import eventually

PATH, BRANCH = "deploy/my values.yaml", "signalbox/raise-timeout"


def encoded(text):
    return b64encode(text.encode()).decode()


@pytest.fixture
def ben(acme, gitea):
    gitea.post("/api/v1/user/repos", json={"name": acme.slug, "auto_init": True, "private": True}).raise_for_status()
    file = {"content": encoded("timeout: 5\n"), "message": "Add values"}
    gitea.post(f"/api/v1/repos/ops/{acme.slug}/contents/{PATH}", json=file).raise_for_status()
    auth = {"type": "bearer", "secret": gitea.pack_token}
    return PackUser(acme, "gitea", {"url": str(gitea.base_url), "auth": auth}, owner="ops", repo=acme.slug, path=PATH)


def edit(ben):
    change = {"branch": BRANCH, "content": encoded("timeout: 9\n"), "message": "Raise the timeout"}
    return change | ben.version("get_file", ref=BRANCH)


def open_pull_request(ben):
    number = ben.write("create_pull_request", head=BRANCH, base="main", title="Raise the timeout")["number"]
    unsettled = [time.monotonic()]

    def has_settled():
        """Gitea works through pushes in a queue. Each makes it check the pull request again, and refuse a merge."""
        if not ben.read("get_pull_request", number=number)["mergeable"]:
            unsettled.append(time.monotonic())
        return time.monotonic() - unsettled[-1] > 4

    eventually(has_settled)
    return {"number": number}


def test_every_tool_works_with_only_the_scopes_in_the_manual(acme, ben):
    where = f"ops/{acme.slug}"
    [found] = ben.read("list_repositories", q=acme.slug)
    assert (found["owner"], found["default_branch"], found["private"]) == ("ops", "main", True)
    assert ben.read("get_file")["content"] == encoded("timeout: 5\n")

    issue = {"number": ben.write("create_issue", title="Checkout times out", body="Since v42")["number"]}
    ben.write("add_comment", **issue, body="I will raise it.")
    assert ben.read("get_issue", **issue)["body"] == "Since v42"
    assert [comment["body"] for comment in ben.read("list_comments", **issue)] == ["I will raise it."]

    assert ben.write("create_branch", branch=BRANCH)["branch"] == BRANCH
    assert ben.read("list_files", ref=BRANCH)["files"] == ["README.md", PATH]
    made = ben.approved("update_file", f"Replace {PATH} on the branch {BRANCH} of {where}", **edit(ben))
    newest = ben.read("list_commits", ref=BRANCH)[0]
    assert (newest["sha"], newest["author"]) == (made["commit"], acme.email("ben"))
    assert [ben.read("read_file", ref=ref) for ref in ("main", BRANCH)] == ["timeout: 5\n", "timeout: 9\n"]

    pull = open_pull_request(ben)
    assert {one["number"]: one["is_pull_request"] for one in ben.read("list_issues")} == {1: False, 2: True}
    assert "-timeout: 5\n+timeout: 9" in ben.read("get_pull_request_diff", **pull)
    version = ben.version("get_pull_request", **pull)
    ben.approved("merge_pull_request", f"Merge the pull request {where}#2 (squash)", style="squash", **pull, **version)
    assert ben.read("read_file") == "timeout: 9\n"
    assert f"Merged for {acme.email('ben')}" in ben.read("list_commits")[0]["message"]
    assert ben.unused == set()


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_colleagues_commit_makes_each_write_stale(acme, gitea, ben, start, at_the_last_moment):
    if tap := start(Tap(gitea)) if at_the_last_moment else None:
        acme.put("connection", {"name": "gitea", "url": tap.url})

    def commit():
        change = {"branch": BRANCH, "content": encoded(f"theirs: {secrets.token_hex(4)}\n")}
        change["sha"] = ben.read("get_file", ref=BRANCH)["sha"]
        gitea.put(f"/api/v1/repos/ops/{acme.slug}/contents/{PATH}", json=change).raise_for_status()

    ben.write("create_branch", branch=BRANCH)
    assert ben.status_after(commit, "update_file", tap, **edit(ben)) == "stale"
    assert ben.read("read_file", ref=BRANCH).startswith("theirs")
    pull = open_pull_request(ben)
    version = ben.version("get_pull_request", **pull)
    assert ben.status_after(commit, "merge_pull_request", tap, style="merge", **pull, **version) == "stale"
    assert ben.read("read_file") == "timeout: 5\n"


def test_a_plan_edits_a_file_twice_on_a_branch_that_it_creates_and_approvers_see_diffs(ben):
    def update(text):
        return "update_file", {"branch": BRANCH, "content": encoded(text), "message": "Edit"} | ben.version("get_file")

    ben.approved_plan(("create_branch", {"branch": BRANCH}), update("timeout: 7\n"), update("timeout: 8\n"))
    assert ben.read("read_file", ref=BRANCH) == "timeout: 8\n"
    page = ben.approved_plan(("update_file", edit(ben)))
    assert all(words in page for words in ("decoded from Base64", "- timeout: 8+ timeout: 9"))
    pull = open_pull_request(ben)
    page = ben.approved_plan(
        ("merge_pull_request", {"style": "merge"} | pull | ben.version("get_pull_request", **pull))
    )
    assert "-timeout: 5+timeout: 9" in page
