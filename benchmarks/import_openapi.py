"""Times `signalbox sync` on a generated description of 1,000 operations and 10 MB, as JSON and as YAML, on SQLite."""

import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks import rig

OPERATIONS = 1000
WORDS = "the account order invoice status region amount created limit customer payment address item note".split()  # noqa: SIM905
BUNDLE = "format: 1\ntenant: {slug: bench}\nconnections: [{name: api, url: 'https://api.example'}]\n"


def description() -> dict[str, Any]:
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


def measure(file: Path) -> None:
    with rig.new_site() as site:
        (bundle := site.folder / "bundle.yaml").write_text(BUNDLE)
        site.run(rig.SIGNALBOX, "apply", bundle)
        command = ("sync", "--tenant", "bench", "--connection", "api", "--openapi", file)
        seconds, megabytes = site.measured(*command, output=site.folder / "said")
        if (imported := (site.folder / "said").read_text().count("new tool ")) != OPERATIONS:
            sys.exit(f"{file.name}: {imported} of {OPERATIONS} operations were imported.")
    rig.report(
        f"SQLite: import of {file.name}, {file.stat().st_size / 1e6:.1f} MB",
        f"{seconds:.1f} s, {megabytes:.0f} MB peak",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        as_json, as_yaml = Path(folder, "api.json"), Path(folder, "api.yaml")
        as_json.write_text(json.dumps(description()))
        writer = YAML(typ="safe")
        writer.default_flow_style = False
        writer.dump(json.loads(as_json.read_text()), as_yaml)
        measure(as_json)
        measure(as_yaml)
