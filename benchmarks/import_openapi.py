"""Imports Kubernetes' own OpenAPI description, with `signalbox sync` and in the console, and then again unchanged.

Without kube-apiserver and etcd it imports a generated description, and says so. A JSON file can be named instead.
"""

import json
import os
import random
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import httpx2
from ruamel.yaml import YAML

from benchmarks import kubernetes, rig

OPERATIONS = 1000
WORDS = "the account order invoice status region amount created limit customer payment address item note".split()  # noqa: SIM905
BUNDLE = """
format: 1
tenant: {slug: SLUG}
members: [{email: admin@SLUG.example, roles: [admin]}]
connections: [{name: api, url: 'https://api.example'}]
"""
METHODS = {"get", "post", "put", "patch", "delete"}


def generated() -> dict[str, Any]:
    """Each resource has a model that refers to itself and to others, and five operations that use it."""
    chance = random.Random(1)

    def words(count: int) -> str:
        return " ".join(chance.choices(WORDS, k=count))

    def fields(count: int) -> dict[str, Any]:
        return {f"field_{n}": {"type": "string", "maxLength": 200, "description": words(22)} for n in range(count)}

    def model(number: int) -> dict[str, str]:
        return {"$ref": f"#/components/schemas/Model{number % (OPERATIONS // 5)}"}

    def operation(name: str, number: int, has_body: bool) -> dict[str, Any]:
        parameters = [{"name": key, "in": "query", "schema": schema} for key, schema in fields(8).items()]
        reply = {"description": words(10), "content": {"application/json": {"schema": {"properties": fields(27)}}}}
        body = {"requestBody": {"content": {"application/json": {"schema": model(number)}}}} if has_body else {}
        about = {"operationId": f"{name}Resource{number}", "description": words(60)}
        return {**about, "parameters": parameters, **body, "responses": {"200": reply}}

    paths, schemas = {}, {}
    for number in range(OPERATIONS // 5):
        links = {"parent": model(number), "related": {"type": "array", "items": model(number + 1)}}
        schemas[f"Model{number}"] = {"type": "object", "properties": fields(20) | links}
        paths[f"/r{number}"] = {"get": operation("list", number, False), "post": operation("add", number, True)}
        paths[f"/r{number}/{{id}}"] = {
            name: operation(name, number, name == "put") for name in ("get", "put", "delete")
        }
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def add_tenant(site: rig.Site, slug: str) -> None:
    (bundle := site.folder / "bundle.yaml").write_text(BUNDLE.replace("SLUG", slug))
    site.run(rig.SIGNALBOX, "apply", bundle)


def by_command(site: rig.Site, slug: str, file: Path, what: str, expected: int) -> None:
    command = ("sync", "--tenant", slug, "--connection", "api", "--openapi", file)
    before = sum(os.times()[2:4])
    seconds, megabytes = site.measured(*command, output=site.folder / "said")
    busy, said = sum(os.times()[2:4]) - before, (site.folder / "said").read_text()
    if (found := len(re.findall("^(new|changed) tool ", said, re.MULTILINE))) != expected:
        sys.exit(f"{what}: {found} tools were imported, and not {expected}.")
    rig.report(f"{site.engine}: {what}", f"{seconds:.1f} s, {busy:.1f} s of CPU, {megabytes:.0f} MB peak")


def in_console(site: rig.Site, slug: str, file: Path, expected: int) -> None:
    link = re.search(r"https?://[^/]+(/\S+)", site.run(rig.SIGNALBOX, "signin", f"admin@{slug}.example"))
    with (
        site.serve() as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=120) as browser,
    ):
        browser.follow_redirects, idle = True, server.megabytes
        browser.get(link[1] if link else "")
        [source] = set(re.findall(r"/admin/import/from/\d+/", browser.get("/admin/connectors/connection/").text))

        def submit(path: str, form: dict[str, Any], is_done: Callable[[str], bool], **options: Any) -> httpx2.Response:
            page = browser.post(path, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}, **options)
            while not is_done(page.url.path):
                if page.status_code != 200 or page.url.path == path or time.perf_counter() > started + 120:
                    sys.exit(f"The import did not go on from {page.url}: {page.text[-2000:]}")
                time.sleep(0.5)
                page = browser.get(page.url)
            return page

        browser.get(source)
        started, before = time.perf_counter(), sum(server.process.cpu_times()[:2])
        preview = submit(
            source, {}, lambda path: bool(re.search(r"/import/\d", path)), files={"file": file.read_bytes()}
        )
        picked = {"step": re.findall(r'name="step" value="(\d+)"', preview.text)}
        if f"Imported {expected:,} items" not in submit(preview.url.path, picked, lambda path: "/tool/" in path).text:
            sys.exit(f"The console did not import {expected} tools.")
        seconds, busy = time.perf_counter() - started, sum(server.process.cpu_times()[:2]) - before
        peak = peak_megabytes(server)
    figure = f"{seconds:.1f} s, {busy:.1f} s of CPU, {peak:.0f} MB peak, from {idle:.0f} MB"
    rig.report(f"{site.engine}: upload, preview and import in the console", figure)


def peak_megabytes(server: rig.Service) -> float:
    """Where the system does not keep the peak, what it has now."""
    status = Path(f"/proc/{server.process.pid}/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else server.megabytes


def write_yaml(source: Path, target: Path) -> None:
    writer = YAML(typ="safe")
    writer.default_flow_style, writer.sort_base_mapping_type_on_output = False, False  # type: ignore[assignment]
    writer.dump(json.loads(source.read_bytes()), target)


def chosen() -> tuple[str, bytes]:
    if sys.argv[1:]:
        return sys.argv[1], Path(sys.argv[1]).read_bytes()
    if content := kubernetes.description():
        return "Kubernetes' own, from kube-apiserver", content
    return "a generated one, because kube-apiserver and etcd are not installed", json.dumps(generated()).encode()


def main() -> None:
    name, content = chosen()
    count = sum(len(METHODS & item.keys()) for item in json.loads(content)["paths"].values())
    rig.report("The description", f"{name}: {count:,} operations in {len(content) / 1e6:.1f} MB")
    with rig.new_site("postgres") as site:
        (as_json := site.folder / "api.json").write_bytes(content)
        # A command's peak counts the memory that this process had when it started the command.
        with ProcessPoolExecutor(1) as apart:
            apart.submit(write_yaml, as_json, as_yaml := site.folder / "api.yaml").result()
        for slug in ("command", "console"):
            add_tenant(site, slug)
        by_command(site, "command", as_json, "signalbox sync", count)
        by_command(site, "command", as_json, "the same again, with no change", 0)
        by_command(site, "command", as_yaml, "the same again, as YAML", 0)
        in_console(site, "console", as_json, count)


if __name__ == "__main__":
    main()
