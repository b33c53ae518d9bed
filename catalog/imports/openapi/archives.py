"""A description in a zip or tar archive. It is read in memory, within limits, and nothing is written to disk."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from catalog.imports.openapi.files import MAX_BYTES, MAX_FILES, is_part
from foundation.problems import Refused
from foundation.text.display import shorten, visible

_MAX_TAR_BYTES = 2 * MAX_BYTES
_MAX_ENTRIES = 5 * MAX_FILES
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGED = (
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error),
)


class Entry(NamedTuple):
    name: str
    size: int
    # None for a folder or a link, which is never followed.
    open: Callable[[], IO[bytes] | None] | None


def is_archive(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06", *_COMPRESSIONS)) or content[257:262] == b"ustar"


def unpack(content: bytes) -> dict[str, bytes]:
    if len(content) > MAX_BYTES:
        raise Refused(f"The archive is larger than {MAX_BYTES // 2**20} MB. Pack only the description's files.")
    try:
        return collect(_zip_entries(content) if content.startswith(b"PK") else _tar_entries(content))
    except _DAMAGED:
        raise Refused("This archive is damaged or encrypted, or is not a zip or tar file.") from None


def collect(entries: Iterable[Entry]) -> dict[str, bytes]:
    """The JSON and YAML files among these."""
    contents: dict[str, bytes] = {}
    room = MAX_BYTES
    for count, entry in enumerate(entries):
        name = posixpath.normpath(entry.name.replace("\\", "/"))
        if re.match(r"/|\.\.(/|$)", name):
            raise Refused(f"{shorten(visible(entry.name), 200)} lies outside the folder. Pack it with relative names.")
        is_wanted = entry.open and is_part(name)
        room -= max(entry.size, 0) if is_wanted else 0
        if room < 0 or count >= _MAX_ENTRIES or len(contents) + bool(is_wanted) > MAX_FILES:
            raise _too_large()
        if is_wanted and entry.open and (file := entry.open()):
            with file:
                contents[name] = file.read(max(entry.size, 0))
    return contents


def _zip_entries(content: bytes) -> Iterator[Entry]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            # Python unpacks the other methods without a limit.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Refused("This zip file has an unusual compression. Pack it again with the default, deflate.")
            is_file = not (member.is_dir() or stat.S_ISLNK(member.external_attr >> 16))
            yield Entry(member.filename, member.file_size, partial(archive.open, member) if is_file else None)


def _tar_entries(content: bytes) -> Iterator[Entry]:
    """It is decompressed first, because tarfile would read a header of any size into memory."""
    if opener := next((opener for magic, opener in _COMPRESSIONS.items() if content.startswith(magic)), None):
        with opener(io.BytesIO(content)) as stream:
            content = stream.read(_MAX_TAR_BYTES + 1)
    if len(content) > _MAX_TAR_BYTES:
        raise _too_large()
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for member in archive:
            yield Entry(member.name, member.size, partial(archive.extractfile, member) if member.isfile() else None)


def _too_large() -> Refused:
    return Refused(
        f"A description can have {MAX_FILES:,} files and {MAX_BYTES // 2**20} MB at most, once it is unpacked. "
        "Pack only the description's files."
    )
