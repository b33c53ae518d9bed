"""Markdown files as runbooks."""

import json
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import quote

from markdown_it import MarkdownIt

from catalog.editing.bundles import FORMAT
from catalog.editing.kinds import RUNBOOKS
from catalog.formats import yamltext
from catalog.imports.offers import prose
from foundation.problems import Refused
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON

SUFFIXES = (".md", ".markdown")
MAX_FILES = 200
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_TOML_FRONT_MATTER = re.compile(r"\s*\+\+\+[ \t]*\n(.*?)\n\+\+\+[ \t]*(?:\n|$)", re.DOTALL)
_OURS = ("uri", "title", "description")
# Keys of Hugo, Jekyll, Docusaurus and their themes.
_GENERATORS = (
    *("weight", "draft", "date", "lastmod", "publishDate", "linkTitle", "linktitle", "slug", "aliases", "layout"),
    *("menu", "tags", "categories", "keywords", "params", "cascade", "toc", "permalink", "nav_order"),
    *("sidebar_position", "sidebar_label", "bookCollapseSection", "bookFlatSection", "bookHidden", "bookToc"),
)
# A title further down than this is not looked for.
_OPENING = 20_000


def as_bundle(files: Iterable[tuple[str, bytes]]) -> tuple[str, list[str]]:
    """A bundle with a runbook for each file. Its path makes the URI. A runbook keeps what its file lacks.

    With it come the keys of front matter that were dropped.
    """
    dropped: set[str] = set()
    documents: dict[str, tuple[str, JSON]] = {}
    for path, content in files:
        try:
            document = _document(path, content, dropped)
        except Refused as refusal:
            raise Refused(f"{path}: {refusal}") from None
        if twin := documents.get(document["uri"]):
            raise Refused(f"{twin[0]} and {path} would both be {document['uri']}. Rename one.")
        documents[document["uri"]] = path, document
    if not 0 < len(documents) <= MAX_FILES:
        raise Refused(f"Choose 1 to {MAX_FILES} files that end in {' or '.join(SUFFIXES)}.")
    runbooks = [document for _, document in documents.values()]
    return json.dumps({"format": FORMAT, "tenant": {"slug": current_tenant()}, "runbooks": runbooks}), sorted(dropped)


def is_markdown(path: str) -> bool:
    """Hidden files are left out, such as the `._name.md` that macOS writes beside each file on some disks."""
    return path.lower().endswith(SUFFIXES) and not any(part.startswith(".") for part in path.split("/"))


def _document(path: str, content: bytes, dropped: set[str]) -> JSON:
    try:
        # Text copied from a web page has no-break spaces, which undo headings and lists, and break commands.
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")).replace("\u00a0", " ")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("this is not UTF-8 text, or it holds a NUL character; save it as UTF-8")
    front, rest = _front_matter(text)
    dropped.update(front.keys() - set(_OURS) if rest != text else ())
    text = rest
    if not text.strip():
        raise Refused("it has no text")
    name = PurePosixPath(path)
    uri = front.get("uri") or "runbook://" + quote(re.sub(r"\s+", "-", str(name.with_suffix("")).strip().lower()))
    earlier = RUNBOOKS.find(uri) if isinstance(uri, str) and uri.isprintable() else None
    document = {
        "uri": uri,
        "title": front.get("title") or prose(_heading(text) or (earlier.title if earlier else name.stem), 200),
        "description": front.get("description") or (earlier.description if earlier else ""),
        "suggest": earlier.suggest if earlier else {},
        "text": text.lstrip("\n").rstrip() + "\n",
    }
    return RUNBOOKS.spec.parse(document).document()


def _front_matter(text: str) -> tuple[JSON, str]:
    """Its values, and the runbook's text. A site generator's is taken out. Any other is for the reader, and stays."""
    if match := _TOML_FRONT_MATTER.match(text):
        try:
            return tomllib.loads(match[1]), text[match.end() :]
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Refused(f"its front matter is not valid TOML: {error}") from None
    if re.match(r'\{\s*"', text):
        with suppress(ValueError, RecursionError):
            front, end = json.JSONDecoder().raw_decode(text)
            if not front.keys().isdisjoint((*_OURS, *_GENERATORS)):
                return front, text[end:]
    match = _FRONT_MATTER.match(text)
    if not (match and re.search(rf"^({'|'.join(_OURS + _GENERATORS)}) *:", match[1], re.MULTILINE)):
        return {}, text
    front = yamltext.load(match[1])
    if not isinstance(front, dict):
        return {}, text
    is_for_readers = front.keys() - set(_OURS) and front.keys().isdisjoint(_GENERATORS)
    return front, text if is_for_readers else text[match.end() :]


def _heading(text: str) -> str:
    front = _FRONT_MATTER.match(text)
    tokens = MarkdownIt().parse(text[front.end() if front else 0 :][:_OPENING])
    return next((tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open"), "")
