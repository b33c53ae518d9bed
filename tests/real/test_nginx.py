from tests.real.job import run_main_job, set_up

TOOLS = """
- name: look
  kind: read
  http: {method: GET, path: /services/checkout}
- name: restart
  http: {method: POST, path: /services/checkout/restart}
  version: {tool: look, send_as: If-Match}
"""


def test_a_strong_etag_survives_a_proxy_that_compresses(acme, deploys, nginx, tmp_path):
    deploys.on_read = lambda request: (*deploys.read(request)[:2], {"ETag": f'"{deploys.version}"'})
    assert nginx.get("/services/checkout").headers["ETag"] == 'W/"7"'
    set_up(acme, nginx, TOOLS)
    run_main_job(acme, tmp_path, ("look", {}), ("restart", {}))
    assert [write.headers["If-Match"] for write in deploys.writes] == ['"7"']
