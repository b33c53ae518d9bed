import re

import pytest

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from platform_core.user_apps import PACKAGES
from tests.support.processes import ROOT
from tests.support.world import new_slug

pytestmark = pytest.mark.once

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]


def test_the_bundle_in_the_docs_applies():
    source = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/bundles.md").read_text(), re.DOTALL)[1]
    changes = bundles.apply(source.replace("acme", new_slug()), by=OPERATOR, dry_run=True)
    assert "created toolset oncall" in map(str, changes)


def test_every_setting_is_on_the_settings_page():
    source = "".join((ROOT / "platform_core" / name).read_text() for name in ("settings.py", "home.py"))
    names = set(re.findall(r'"(SIGNALBOX_\w+|\w+_URL|OTEL_\w+)"', source))
    assert names == set(re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_link_leads_to_a_heading_that_exists():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert [
        (file, name) for page, file, name in links if name not in anchors(page.parent / file if file else page)
    ] == []


def test_every_source_file_that_the_docs_name_exists():
    roots = "|".join((*PACKAGES, "tests", "examples", "benchmarks"))
    named = {path for page in PAGES for path in re.findall(rf"`((?:{roots})/[\w/]*\.py)`", page.read_text())}
    assert "gateway/calls/pipeline.py" in named
    assert [path for path in named if not (ROOT / path).exists()] == []
