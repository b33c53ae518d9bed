"""Where a description's files come from: one file, a folder, an archive or an origin. Nothing outside is read."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from unicodedata import normalize
from urllib.parse import unquote, urljoin

import webencodings
from yarl import URL

from catalog.formats import yamltext
from connectors.auth.credentials import Credential, credential_for
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.net import outbound
from foundation.problems import Refused
from foundation.text.display import shorten, visible

MAX_FILES = 10_000
MAX_BYTES = 50 * 2**20
SUFFIXES = (".json", ".yaml", ".yml")
_VERSION = re.compile(r"""(^|["'{,])(openapi|swagger)["']?\s{0,9}:\s{0,9}["']?[23]""", re.MULTILINE)
_PATHS = re.compile(r"""(^|["'{,])paths["']?\s{0,9}:(?!\s{0,9}\{\s{0,9}\})""", re.MULTILINE)


class Files(Protocol):
    @property
    def main(self) -> str:
        """The name of the file that has the paths."""

    def locate(self, address: str, base: str) -> str:
        """The name of the file that the file `base` calls `address`. Raises Refused if it is outside."""

    def read(self, name: str) -> bytes:
        """Raises Refused if it cannot be read."""


@dataclass(frozen=True)
class OneFile:
    content: bytes
    main: str = "the description"

    def locate(self, address: str, base: str) -> str:
        raise Refused("it is outside this file; import the whole folder, an archive of it, or the description's URL")

    def read(self, name: str) -> bytes:
        return self.content


@dataclass(frozen=True)
class Tree:
    """Files with relative names."""

    main: str
    reader: Callable[[str], bytes]

    def locate(self, address: str, base: str) -> str:
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:|[/\\]", unquote(address)):
            raise Refused("it is outside the description's folder, and such references are never fetched")
        name = posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(address).replace("\\", "/")))
        if name.split("/")[0] == "..":
            raise Refused("it is outside the description's folder; import a folder that holds both")
        if not is_part(name):
            raise Refused(f"only files that end in {', '.join(SUFFIXES)} and are not hidden are read")
        return name

    def read(self, name: str) -> bytes:
        return self.reader(name)


def is_part(name: str) -> bool:
    """Hidden files are often credentials, or the `._name` copies that macOS adds to an archive."""
    return name.lower().endswith(SUFFIXES) and name.isprintable() and not re.search(r"(^|/)\.", name)


def in_memory(contents: Mapping[str, bytes], main: str = "") -> Tree:
    # macOS stores an accent apart from its letter, and an editor does not.
    by_name = {normalize("NFC", name): content for name, content in contents.items()}

    def read(name: str) -> bytes:
        if (content := by_name.get(normalize("NFC", name))) is None:
            raise Refused("there is no such file")
        return content

    return Tree(_main_among(contents, read, main), read)


def in_folder(folder: Path, main: str = "") -> Tree:
    read = _folder_reader(folder)

    def names() -> Iterable[str]:
        for count, path in enumerate(folder.rglob("*")):
            if count > 10 * MAX_FILES:
                raise Refused(f"This folder holds over {10 * MAX_FILES:,} files. Name the main file with --main.")
            name = path.relative_to(folder).as_posix()
            if is_part(name) and path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                yield name

    return Tree(posixpath.normpath(main) if main else _main_among(names(), read, ""), read)


def beside(file: Path, content: bytes) -> Tree:
    """A file that has been read, with the folder that it is in."""
    read = _folder_reader(file.parent)
    return Tree(file.name, lambda name: content if name == file.name else read(name))


def _folder_reader(folder: Path) -> Callable[[str], bytes]:
    def read(name: str) -> bytes:
        try:
            path = (folder / name).resolve()
            if not path.is_relative_to(folder.resolve()):
                raise Refused("it leads outside the description's folder")
            if not path.is_file():
                raise Refused("there is no such file")
            with path.open("rb") as file:
                return file.read(yamltext.MAX_BYTES + 1)
        except (OSError, RuntimeError):
            raise Refused("the file cannot be opened") from None

    return read


def _main_among(names: Iterable[str], read: Callable[[str], bytes], wanted: str) -> str:
    if wanted:
        # An archive often has one folder at its top, which the person may leave out.
        wanted, names = posixpath.normpath(wanted), list(names)
        found = [wanted] if wanted in names else [name for name in names if name.endswith(f"/{wanted}")]
    else:
        found = [name for name in names if _is_main(read(name))]
    if len(found) == 1:
        return found[0]
    if found:
        listed = shorten(visible(", ".join(sorted(found))), 500)
        raise Refused(f"There are several descriptions: {listed}. Name one as the main file (--main).")
    raise Refused(
        f"There is no file {wanted!r}."
        if wanted
        else f"No file that ends in {', '.join(SUFFIXES)} has an `openapi` or `swagger` version and `paths`."
    )


def _is_main(content: bytes) -> bool:
    text, _ = webencodings.decode(content, webencodings.UTF8)
    return bool(_VERSION.search(text) and _PATHS.search(text))


class Origin:
    """A URL, and others with its scheme, host and port. The connection's credential goes only to its own origin."""

    def __init__(self, url: str, connection: Connection, member_id: int | None) -> None:
        try:
            self._origin, self.main = URL(url).origin(), URL(url).raw_path_qs
        except ValueError:
            raise Refused("Write a full http:// or https:// URL.") from None
        self._url, self._connection, self._member_id = url, connection, member_id

    def locate(self, address: str, base: str) -> str:
        try:
            url = URL(urljoin(f"{self._origin}{base}", address))
        except ValueError:
            raise Refused("it is not a URL") from None
        if (url.scheme, url.host, url.port) != (self._origin.scheme, self._origin.host, self._origin.port):
            raise Refused("it is on another origin, and such references are never fetched")
        return url.raw_path_qs

    def read(self, name: str) -> bytes:
        try:
            response = wait_for(self._get(str(URL(self._url)) if name == self.main else f"{self._origin}{name}"))
        except outbound.OutboundError as error:
            raise Refused(f"it could not be fetched: {error}") from None
        if not response.ok:
            advice = ", and redirects are not followed" * (300 <= response.status < 400)
            raise Refused(f"its URL answered HTTP {response.status}{advice}")
        return response.body

    async def _get(self, url: str) -> outbound.Response:
        connection = self._connection
        needs_one = self._origin == URL(connection.url).origin() and (self._member_id or not connection.is_per_user)
        credential = await credential_for(connection, self._member_id) if needs_one else Credential()
        return await outbound.request(
            "GET",
            credential.added_to(url),
            headers=credential.headers,
            egress=connection.egress_for(url),
            timeout=30,
            max_bytes=yamltext.MAX_BYTES + 1,
        )
