"""Testing a connection by calling one of its reads."""

from foundation.problems import Refused
from foundation.text.display import shorten
from gateway.calls.previews import try_out
from gateway.upstream.results import text_of
from tenants.actors import Actor


def why_read_fails(tool: str, admin: Actor) -> str:
    """Empty if it works. The tool must take no arguments, and select a short part of a JSON response."""
    try:
        result = try_out(tool, {}, admin)
    except Refused as refusal:
        return str(refusal)
    if result.get("isError"):
        return shorten(text_of(result["content"]), 500)
    # A sign-in page or another service can answer 200 too.
    if all(value is None for value in result.get("structuredContent", {}).values()):
        return "Something answered, but not with what this service sends. Check the URL."
    return ""
