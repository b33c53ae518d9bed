import json
import os
import sys

import trustme

from benchmarks import rig
from benchmarks.features import bursts, calls, commands, signin
from benchmarks.features.tenants import LARGE, PASSWORD, SMALL, bundle
from benchmarks.features.timing import Host

_SET_PASSWORDS = f"""
from django.contrib.auth.hashers import make_password
from tenants.models import User
User.objects.filter(email__startswith="admin@").update(password=make_password({PASSWORD!r}))
"""


def measure(site: rig.Site, service_url: str, authority: str) -> None:
    for size in (SMALL, LARGE):
        (site.folder / f"{size.slug}.json").write_text(json.dumps(bundle(size, service_url, authority)))
    commands.apply(site, site.folder)
    site.run(rig.SIGNALBOX, "shell", "-c", _SET_PASSWORDS)
    tokens = commands.tokens(site)

    def token(slug: str, *audience: str) -> str:
        return site.run(rig.SIGNALBOX, "token", "--tenant", slug, "--user", f"admin@{slug}.example", *audience).strip()

    searchers, api_token = {s: token(s.slug, "--toolset", "searched") for s in tokens}, token(LARGE.slug, "--api")
    with site.serve() as server:
        listing = {size: Host(server.port, f"/t/{size.slug}/mcp", tokens[size]) for size in tokens}
        searching = {size: Host(server.port, f"/t/{size.slug}/mcp/searched", searchers[size]) for size in tokens}
        calls.read_runbook(listing[SMALL], SMALL)
        with bursts.beside(server, listing[SMALL], "the large tenant's first list, search and 4 MB read"):
            listing[LARGE].listed("tools/list", "tools")
            calls.search_tools(searching[LARGE], LARGE)
            calls.read_result(listing[LARGE], LARGE)
        calls.measure(listing, searching)
        signin.measure(f"http://127.0.0.1:{server.port}")
        with bursts.beside(server, listing[SMALL], f"{bursts.EDITS} edits, 5,000 tools, {bursts.CALLERS} callers"):
            bursts.edits(server, tokens[LARGE], api_token)
    commands.stdio(site, tokens)
    commands.others(site)


if __name__ == "__main__":
    with rig.new_site("postgres") as site:
        paths = filter(None, [str(rig.ROOT), os.environ.get("PYTHONPATH")])
        site.variables |= {"SIGNALBOX_APPS": "benchmarks.features", "PYTHONPATH": os.pathsep.join(paths)}
        authority, port, pem = trustme.CA(), rig.free_port(), site.folder / "tls.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        with rig.Service([sys.executable, "-m", "benchmarks.features.service", port, pem]):
            measure(site, f"https://127.0.0.1:{port}", authority.cert_pem.bytes().decode())
