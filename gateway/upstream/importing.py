"""Reading what a connection offers for import. The console and `signalbox sync` both start here."""

from pathlib import Path

from catalog.imports.offers import Offer
from catalog.imports.openapi import archives, files, operations
from catalog.imports.openapi.description import Description
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from gateway.upstream import sources
from tenants.actors import Actor

# A file or an archive, an uploaded folder's files by name, a URL, or a path. Only the operator can give a path.
Source = bytes | dict[str, bytes] | str | Path


def offers_from(
    connection: Connection, actor: Actor | None, openapi: Source | None = None, *, main: str = ""
) -> list[Offer]:
    """An MCP server is asked, and takes no `openapi`. `main` picks one of several descriptions."""
    if (openapi is None) != (connection.type == "mcp"):
        raise Refused("An http connection needs an OpenAPI description (--openapi). An mcp connection takes none.")
    if openapi is None:
        return wait_for(sources.offers_of(connection, actor))
    return operations.offers_in(Description(_files(openapi, main, connection, actor)), connection)


def _files(source: Source, main: str, connection: Connection, actor: Actor | None) -> files.Files:
    if isinstance(source, dict):
        return files.in_memory(source, main)
    if isinstance(source, Path) and source.is_dir():
        return files.in_folder(source, main)
    found: files.Files
    if isinstance(source, str):
        found = files.Origin(source, connection, actor.member_id if actor else None)
    else:
        content = _read(source) if isinstance(source, Path) else source
        if archives.is_archive(content):
            return files.in_memory(archives.unpack(content), main)
        found = files.beside(source, content) if isinstance(source, Path) else files.OneFile(content)
    if main:
        raise Refused("A main file can be named only for a folder or an archive.")
    return found


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(files.MAX_BYTES + 1)
