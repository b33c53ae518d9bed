"""Starting all that takes part."""

import json
import shutil
import sys
from contextlib import ExitStack

from benchmarks import rig
from benchmarks.disks import Disk
from benchmarks.rig import Service

TENANTS = ("north", "south")
MEMBERS = 3
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr error;
events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    upstream signalbox { SERVERS keepalive 64; }
    server { listen 127.0.0.1:PORT; include PROXY; }
}
"""
_TEXT = {"type": "string"}
_NOTEBOOK_TOOL = {
    "connection": "notebook",
    "input_schema": {"type": "object", "properties": {"caller": _TEXT, "name": _TEXT}},
    "target": "service/{{ name }}",
}


def _program(name: str) -> str:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or sys.exit(f"This needs {name}.")


class System:
    def __init__(self, stack: ExitStack) -> None:
        nginx, redis, run = _program("nginx"), _program("redis-server"), stack.enter_context
        self.disk = run(Disk())
        self.site = site = run(rig.new_site("postgres", self.disk))
        assert site.postgres is not None
        self.postgres, self.journal = site.postgres, site.folder / "journal"
        self.upstream, self.notebook = run(rig.module("upstream")), run(rig.module("faults.notebook", self.journal))
        self.seeded = {slug: site.seed(self.upstream, slug, tools=3, members=MEMBERS, timeout=2) for slug in TENANTS}
        for slug in TENANTS:
            self._add_notebook(slug)

        self.port, self.redis_port = rig.free_port(), rig.free_port()
        self.redis = run(Service([redis, "--bind", "127.0.0.1", "--port", self.redis_port, "--save", ""]))
        site.variables |= {
            "SIGNALBOX_URL": f"http://127.0.0.1:{self.port}",
            "SIGNALBOX_PROXIES": "1",
            "REDIS_URL": f"redis://127.0.0.1:{self.redis_port}/0",
        }
        self.workers = [run(Service([rig.SIGNALBOX, "worker"], variables=site.variables)) for _ in range(2)]
        self.webs = [run(site.serve(server, "--no-worker")) for server in ("daphne", "uvicorn")]
        servers = " ".join(f"server 127.0.0.1:{web.port} fail_timeout=2s;" for web in self.webs)
        text = _NGINX.replace("SERVERS", servers).replace("PORT", str(self.port))
        (site.folder / "nginx.conf").write_text(text.replace("PROXY", str(rig.ROOT / "deploy/nginx/proxy.conf")))
        run(Service([nginx, "-e", "stderr", "-p", site.folder, "-c", site.folder / "nginx.conf"], self.port))

    def _add_notebook(self, slug: str) -> None:
        allowed = [{"when": '!args.name.startsWith("held")', "then": "allow"}]
        bundle = {
            "format": 1,
            "tenant": {"slug": slug},
            "connections": [{"name": "notebook", "type": "mcp", "url": f"http://127.0.0.1:{self.notebook.port}/mcp"}],
            "tools": [
                {"name": "recall", "kind": "read", "mcp": "recall", **_NOTEBOOK_TOOL},
                {"name": "jot", "kind": "write", "mcp": "jot", "rules": allowed, **_NOTEBOOK_TOOL},
            ],
            "toolsets": [{"name": "notebook", "groups": ["sre"], "tools": ["recall", "jot"]}],
        }
        (file := self.site.folder / "bundle.json").write_text(json.dumps(bundle))
        self.site.run(rig.SIGNALBOX, "apply", file)
