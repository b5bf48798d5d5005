"""Getting at a file's bytes: standard input, compression and zip archives."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from pathlib import Path, PurePosixPath
from typing import IO, Any, Final, NamedTuple

from intently.config.settings import limits
from intently.errors import InputError

STANDARD_INPUT: Final = Path("-")
_COMPRESSIONS: Final[dict[bytes, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGED: Final = EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile
_HEAD_BYTES: Final = 2**16
_MOST_RATIO, _SMALL_BYTES = 250, 2**28
"""A file may unpack to so many times its size, or to so many bytes. Logs have ratios under 100."""


class Content(NamedTuple):
    """One file, as a path that polars can map, or else in memory."""

    name: str
    source: Path | bytes

    @property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(_HEAD_BYTES)

    def open(self) -> IO[bytes]:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)

    def read(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source


def contents_of(path: Path) -> list[Content]:
    """What a file holds: itself unpacked, or each file of a zip archive. A workbook is one."""
    if path == STANDARD_INPUT:
        content = Content("standard input", sys.stdin.buffer.read())
    elif path.exists():  # A pipe can be read only once.
        content = Content(str(path), path if path.is_file() else path.read_bytes())
    else:
        raise InputError(f"There is no file {path}. Check the path; it must name one file.")
    size = (
        content.source.stat().st_size if isinstance(content.source, Path) else len(content.source)
    )
    room = _Room(
        content.name, min(limits().max_unpacked_bytes, max(_MOST_RATIO * size, _SMALL_BYTES))
    )
    try:
        return [_decompressed(member, room) for member in _members(content, room)]
    except (*_DAMAGED, RuntimeError) as error:  # The last is zipfile's for a password.
        raise InputError(f"{content.name} is cut short or cannot be unpacked: {error}.") from error


class _Room:
    """The bytes that a file may still unpack to."""

    def __init__(self, name: str, limit: int) -> None:
        self._name, self._limit, self._taken = name, limit, 0

    def take(self, size: int) -> None:
        self._taken += size
        if self._taken > self._limit:
            raise InputError(
                f"{self._name} unpacks to over {self._limit:,} bytes, which is {_MOST_RATIO} times "
                "its size or INTENTLY_MAX_UNPACKED_BYTES. If you trust it, unpack it first."
            )


def _members(content: Content, room: _Room) -> list[Content]:
    if not content.head.startswith(b"PK\x03\x04"):
        return [content]
    with content.open() as file, zipfile.ZipFile(file) as archive:
        room.take(sum(member.file_size for member in archive.infolist()))
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            return [content]
        names = sorted(filter(_is_data, archive.namelist()))
        if not names:
            raise InputError(f"{content.name} has no file of data in it.")
        return [Content(f"{content.name}:{name}", archive.read(name)) for name in names]


def _is_data(name: str) -> bool:
    parts = PurePosixPath(name.lower()).parts
    is_aside = any(part.startswith((".", "_", "readme", "licen")) for part in parts)
    return not is_aside and not name.endswith("/")


def _decompressed(content: Content, room: _Room) -> Content:
    head = content.head
    if not (opener := next((o for m, o in _COMPRESSIONS.items() if head.startswith(m)), None)):
        return content
    unpacked = io.BytesIO()
    with content.open() as packed, opener(packed) as file:
        while chunk := file.read(2**24):
            room.take(unpacked.write(chunk))
    return Content(content.name, unpacked.getvalue())
