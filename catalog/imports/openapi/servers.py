"""What an operation's `servers` mean for a tool, whose host is always its connection's."""

import re
from urllib.parse import urlsplit

from catalog.imports.openapi.description import Description, Unservable
from connectors.http.mapping import PLACEHOLDER
from foundation.text.jsontext import JSON

_URL = re.compile(r"(?P<host>[^/]*//[^/]*|[^/]*)(?P<path>[^?#]*).*", re.DOTALL)


def base_path(description: Description, holders: list[JSON], connection_url: str, notes: list[str]) -> str:
    """The path of the nearest `servers` entry. A connection's URL that has a path of its own is the whole base."""
    has_own = bool(urlsplit(connection_url).path)
    if description.is_swagger:
        return "" if has_own else str(description.root.get("basePath", "")).rstrip("/")
    usual, nearest = _first_url(description, [description.root]), _first_url(description, [*holders, description.root])
    (host, path), (usual_host, usual_path) = _split(nearest), _split(usual)
    if host not in ("", usual_host) or (has_own and path != usual_path):
        notes.append(f"The description sends it to {nearest}, but it goes to the connection's URL.")
    if has_own:
        return ""
    if unknown := PLACEHOLDER.search(path):
        raise Unservable(f"its server's path has no default for {unknown[0]}; put that path in the connection's URL")
    if host and not re.search(r"//|[{:]|\w\.\w", host):
        notes.append(f"Its server {nearest} is a relative path. If requests need it, put it in the connection's URL.")
        return ""
    return path


def _first_url(description: Description, holders: list[JSON]) -> str:
    servers = next((holder["servers"] for holder in holders if holder.get("servers")), None)
    server = description.follow(description.resolve(servers)[0]) if servers else {}
    variables = server.get("variables") or {}
    return PLACEHOLDER.sub(lambda name: str(variables.get(name[1], {}).get("default", name[0])), server.get("url", ""))


def _split(url: str) -> tuple[str, str]:
    parts = _URL.fullmatch(url)
    assert parts is not None
    return parts["host"], parts["path"].rstrip("/")
