"""The official suite, run by `make conformance`. A scenario passes if it has a success, and no failure or warning."""

import json
import re
from collections import Counter

import pytest

from catalog.formats import yamltext
from tests.conformance.tenant import fixtures_tenant
from tests.support.node import FOLDER, node
from tests.support.proxy import proxy

PACKAGE = FOLDER / "node_modules/@modelcontextprotocol/conformance"
# The suite itself skips this one. tests/mcp_endpoint/test_subscriptions.py covers it.
SKIPPED_BY_THE_SUITE = "tasks-status-notifications"
# The third Skills scenario is for directory reads, which are optional and which a skill of one file does not need.
SKILLS = ("sep-2640-skills-enumeration", "sep-2640-skills-manifest")
# These look for SKILL.md in `resources/list`, where it would show each runbook a second time.
NOT_OBSERVABLE = ["sep-2640-skillmd-metadata-name", "sep-2640-skillmd-metadata-description"]


def run(url, folder, *selection):
    suite = node(PACKAGE / "dist/index.js", "server", "--url", url, *selection, "-o", folder)
    suite.process.wait(600)
    return {
        re.fullmatch(r"server-(.+?)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]: json.loads(file.read_text())
        for file in folder.glob("*/checks.json")
    }


def faults(checks):
    found = [f"{c['id']}: {c.get('errorMessage')}" for c in checks if c["status"] in ("FAILURE", "WARNING")]
    return found if any(check["status"] == "SUCCESS" for check in checks) else [*found, "nothing was checked"]


def score(lines, label, names, results):
    failed = {name: found for name in names if (found := faults(results.get(name, [])))}
    lines.append(f"{label}: {len(names) - len(failed)}/{len(names)}")
    return failed


@pytest.mark.usefixtures("worker")
def test_every_server_scenario_passes(origin, start, tmp_path, pytestconfig):
    lines = []
    pytestconfig.add_cleanup(lambda: print(*lines, sep="\n"))
    world = fixtures_tenant()
    url = f"{start(proxy(origin, public_url=origin, token=world.token('ben'))).url}/t/{world.slug}/mcp"
    skills = [check for name in SKILLS for check in run(url, tmp_path / name, "--scenario", name)[name]]
    statuses = Counter(check["status"] for check in skills)
    lines.append(
        f"skills checks: {statuses['SUCCESS']} passed, {statuses['WARNING']} warned, {statuses['FAILURE']} failed"
    )
    failed, counts, unscored = {}, [], {}
    for revision in ("2026-07-28", "2025-11-25"):
        required = yamltext.load((PACKAGE / f"requirements/{revision}.yaml").read_text())["server"]
        results = run(url, tmp_path / revision, "--requirements", revision)
        failed |= {(revision, name): found for name, found in score(lines, revision, required, results).items()}
        counts.append(len(required))
        unscored = unscored or {name: results[name] for name in results.keys() - {*required, SKIPPED_BY_THE_SUITE}}
    failed |= score(lines, "extensions", unscored, unscored)
    assert not failed, "\n".join(f"{name}: {found}" for name, found in failed.items())
    assert [fault.partition(":")[0] for fault in faults(skills)] == NOT_OBSERVABLE, faults(skills)
    assert [*counts, len(unscored)] == [37, 30, 12]
