from base64 import b64decode, b64encode

import pytest

from tests.real.job import POINTS, Tap, run_main_job, run_with_change, set_up

TOOLS = """
- name: get_file
  kind: read
  http: {method: GET, path: "/api/v1/repos/ops/{repo}/contents/{file}"}
  input_schema: {type: object, properties: {repo: {type: string}, file: {type: string}}}
- name: update_file
  http: {method: PUT, path: "/api/v1/repos/ops/{repo}/contents/{file}"}
  input_schema: {type: object, properties: {repo: {type: string}, file: {type: string}, content: {type: string}}}
  version: {tool: get_file, arguments: {repo: "{{ repo }}", file: "{{ file }}"}, pointer: /sha, send_as: sha}
"""


def encoded(text):
    return b64encode(text.encode()).decode()


class Repository:
    def __init__(self, gitea, name):
        self._gitea, self._url = gitea, f"/api/v1/repos/ops/{name}"
        gitea.post("/api/v1/user/repos", json={"name": name, "auto_init": True}).raise_for_status()
        self.read = "get_file", {"repo": name, "file": "README.md"}
        self.write = "update_file", self.read[1] | {"content": encoded("The host's text")}

    def file(self):
        return self._gitea.get(f"{self._url}/contents/README.md").json()

    def commit(self):
        change = {"sha": self.file()["sha"], "content": encoded("A colleague's text")}
        self._gitea.put(f"{self._url}/contents/README.md", json=change).raise_for_status()

    def state(self):
        return b64decode(self.file()["content"]).decode(), len(self._gitea.get(f"{self._url}/commits").json())


def test_an_approved_edit_is_one_commit(acme, gitea, tmp_path):
    repository = Repository(gitea, acme.slug)
    set_up(acme, gitea, TOOLS)
    run_main_job(acme, tmp_path, repository.read, repository.write)
    assert repository.state() == ("The host's text", 2)


@pytest.mark.parametrize("point", POINTS)
def test_a_colleagues_commit_is_never_erased(acme, gitea, start, point):
    repository, tap = Repository(gitea, acme.slug), start(Tap(gitea))
    set_up(acme, gitea, TOOLS, tap.url)
    ended = run_with_change(acme, tap, repository.read, repository.write, point, repository.commit)
    assert (ended.status, repository.state()) == ("stale", ("A colleague's text", 2))
    assert (ended.approval is None, len(tap.writes)) == (point == POINTS[0], point == POINTS[-1])
