import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from platform_core.user_apps import PACKAGES
from tests.support.processes import ROOT

pytestmark = pytest.mark.once
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def normal(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_package_that_the_source_imports_is_declared():
    extras = [
        name for extra, names in PROJECT["project"]["optional-dependencies"].items() if extra != "dev" for name in names
    ]
    declared, providers = set(map(normal, [*PROJECT["project"]["dependencies"], *extras])), packages_distributions()
    nodes = [
        node
        for package in PACKAGES
        for file in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
    ]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    foreign = {module.partition(".")[0] for module in modules} - {*PACKAGES, "incidents", *sys.stdlib_module_names}
    assert [name for name in sorted(foreign) if declared.isdisjoint(map(normal, providers[name]))] == []


def test_the_reserved_names_are_the_packages_of_the_wheel():
    assert {*PACKAGES, "incidents"} == set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
