"""Each operation of a description as a tool."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from catalog.imports import names, summaries
from catalog.imports.offers import Offer, listed, without_blanks
from catalog.imports.openapi import examples, servers, swagger, versions
from catalog.imports.openapi.arguments import Arguments
from catalog.imports.openapi.description import MALFORMED, Description, Unservable
from catalog.imports.openapi.schemas import Converter
from connectors.http.mapping import PLACEHOLDER
from connectors.models import Connection
from foundation.problems import Refused
from foundation.text.jsontext import JSON

_MAX_PATHS = 5000
_METHODS = ("get", "post", "put", "patch", "delete")
_OTHER_METHODS = ("head", "options", "trace", "query")


def offers_in(description: Description, connection: Connection) -> list[Offer]:
    if len(description.paths) > _MAX_PATHS:
        raise Refused(f"This description has over {_MAX_PATHS:,} paths. Import it in parts.")
    converter = Converter(description)
    offers: list[Offer] = []
    for path, node in description.paths.items():
        if path.startswith("x-"):
            continue
        try:
            offers += _path_offers(description, converter, connection, path, description.follow(node))
        except Unservable as reason:
            offers.append(Offer("tool", path, skipped=str(reason)))
    for name in hooks if isinstance(hooks := description.root.get("webhooks"), dict) else ():
        offers.append(Offer("tool", f"webhook {name}", skipped="the service sends it, so it cannot be called"))
    return names.fit_all(offers)


def _path_offers(
    description: Description, converter: Converter, connection: Connection, path: str, item: JSON
) -> Iterator[Offer]:
    offers: dict[str, Offer] = {}
    for method in (name for name in item if name in _METHODS + _OTHER_METHODS):
        converter.keep_time()
        source = f"{method.upper()} {path}"
        try:
            if method not in _METHODS:
                raise Unservable(f"{method.upper()} requests are not supported")
            offers[method] = _Operation(description, converter, connection, item, method).offer(path)
        except Unservable as reason:
            offers[method] = Offer("tool", source, skipped=str(reason))
        except MALFORMED:
            offers[method] = Offer("tool", source, skipped="its description is not valid OpenAPI")
    reader = offers.get("get")
    for method, offer in offers.items():
        if method in ("put", "patch", "delete") and reader and not (reader.skipped or offer.skipped):
            version, notes = versions.suggest(description, converter, item, offer, reader)
            offer = replace(offer, version=version, notes=(*offer.notes, *notes))
        yield offer
    for method in description.follow(item.get("additionalOperations") or {}):
        yield Offer("tool", f"{method} {path}", skipped=f"{method} requests are not supported")


class _Operation:
    def __init__(
        self, description: Description, converter: Converter, connection: Connection, item: JSON, method: str
    ) -> None:
        self._description, self._converter, self._connection = description, converter, connection
        self._item, self._method, self._operation = item, method.upper(), description.follow(item[method])
        self._arguments = Arguments(description, converter, connection)

    def offer(self, template: str) -> Offer:
        operation, arguments = self._operation, self._arguments
        parameters, body = swagger.request_of(self._description, self._item, operation)
        path = self._path(template, {p["name"]: p for p in parameters if p["in"] == "path"})
        for parameter in (p for p in parameters if p["in"] != "path"):
            arguments.add_parameter(parameter)
        arguments.add_body(self._method, body)
        if operation.get("callbacks"):
            arguments.notes.append("Its callbacks are not imported.")
        summary = self._converter.words(operation.get("summary"), 200, arguments.losses, "the summary")
        words = self._converter.words(operation.get("description"), 1800, arguments.losses, "the operation")
        wanted = str(operation.get("operationId") or f"{self._method} {template}")
        http = {"method": self._method, "path": path, **arguments.http, "parameters": arguments.parameters}
        document = {
            "name": re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", wanted).lower(),
            "description": (words if summary in words else f"{summary}\n\n{words}".strip())
            or f"{self._method} {template}",
            "kind": "read" if self._method == "GET" else "write",
            "http": without_blanks(http),
            "input_schema": {key: value for key, value in arguments.schema.items() if value != []},
        }
        # A path says which object is meant, as in /secrets/{secret}.
        in_path = {name for name, to in arguments.parameters.items() if to["in"] == "path"} - arguments.secret
        document |= summaries.masking(arguments.schema, except_for=in_path)
        if self._method != "GET":
            name = document["name"] if operation.get("operationId") else ""
            document |= summaries.of_request(document, summary, str(name), arguments.secret)
        notes = [
            *arguments.notes,
            *arguments.losses.notes(),
            *examples.misfits(self._description, self._converter, document, parameters, body),
        ]
        return Offer("tool", f"{self._method} {template}", without_blanks(document), notes=tuple(notes))

    def _path(self, template: str, declared: JSON) -> str:
        template, _, fragment = template.partition("#")
        arguments, holders = self._arguments, [self._operation, self._item]
        base = servers.base_path(self._description, holders, self._connection.url, arguments.notes)
        placed = {
            name: arguments.add_parameter(
                {"name": name, "in": "path", "schema": {"type": "string"}} | declared.get(name, {})
            )
            for name in dict.fromkeys(PLACEHOLDER.findall(template))
        }
        if fragment:
            arguments.notes.append(f"The end of its path, #{fragment}, is not sent.")
        if unused := [name for name in declared if name not in placed]:
            arguments.notes.append(f"It is imported without {listed(unused)}, for which its path has no place.")
        return quote(
            PLACEHOLDER.sub(lambda found: f"{{{placed[found[1]]}}}", base + template), safe="/{}%!$&'()*+,;=:@?"
        )
