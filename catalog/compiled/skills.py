"""A runbook as an Agent Skill: a folder whose one file, SKILL.md, is generated front matter and then the runbook."""

import hashlib
import re
from urllib.parse import unquote

from catalog.models import Runbook
from foundation.text.credentials import mask_credentials
from foundation.text.display import shorten
from foundation.text.jsontext import JSON

MARKDOWN = "text/markdown"
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_SUFFIX_LENGTH = 8


def can_be_skill(row: Runbook) -> bool:
    """A host checks a skill against its digest, so the text must be known before it is read."""
    is_markdown = row.mime_type.partition(";")[0].strip().lower() in ("", MARKDOWN)
    return is_markdown and not (row.connection_id or row.is_template or row.base64)


class CompiledSkill:
    def __init__(self, row: Runbook) -> None:
        self.row = row
        self.name, self.description = _name(row.uri), _description(row)
        self.uri = f"skill://{self.name}/SKILL.md"
        content = self.text.encode()
        file = {"uri": self.uri, "digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}
        front_matter = {"name": self.name, "description": self.description}
        self.listing: JSON = {"uri": self.uri, "frontmatter": front_matter, "resources": [file]}

    @property
    def text(self) -> str:
        """The runbook's own front matter stays in the body, where a key such as `allowed-tools` has no effect."""
        body = mask_credentials(self.row.text)
        return f"---\nname: {_quoted(self.name)}\ndescription: {_quoted(self.description)}\n---\n\n{body}"


def _name(uri: str) -> str:
    """It depends on this URI alone, so it never changes and says nothing about other runbooks."""
    words = "-".join(re.findall("[a-z0-9]+", unquote(uri.split("://", 1)[-1]).lower()))
    if uri == f"runbook://{words}" and 0 < len(words) <= _LONGEST_NAME:
        return words
    # The end of a path is what tells runbooks apart.
    stem = words[-(_LONGEST_NAME - _SUFFIX_LENGTH - 1) :].lstrip("-") or "runbook"
    return f"{stem}-{hashlib.sha256(uri.encode()).hexdigest()[:_SUFFIX_LENGTH]}"


def _description(row: Runbook) -> str:
    """All that a model sees of a skill before it loads one."""
    parts = (" ".join(part.split()) for part in mask_credentials([row.title, row.description]))
    return shorten(": ".join(filter(None, parts)) or f"The runbook {row.uri}", _LONGEST_DESCRIPTION)


def _quoted(text: str) -> str:
    """A string that YAML 1.1 and 1.2 read alike. Unquoted, `no` or `1e3` would be text in only one of them."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'
