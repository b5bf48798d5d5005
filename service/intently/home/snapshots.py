"""The home's snapshot of the live statistics. It is derived data: one that is missing, damaged or
of another release is made again from the live bundle and the archive."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, Self
from zipfile import BadZipFile

import msgspec

from intently.bundle.bundle import read_blob
from intently.bundle.manifest import Manifest
from intently.config.event_types import EventType
from intently.home.manifest import ArchiveManifest
from intently.stats.statistics import Statistics, Update
from intently.util.disk import atomic_write, claimed

_FORMAT: Final = b"intently statistics 2\n"
"""The file's first line. The second is its head as JSON, and the rest an encoded snapshot."""
_UNREADABLE: Final = OSError, ValueError, EOFError, BadZipFile


class Basis(msgspec.Struct, frozen=True):
    """All that decides which of the archive's rows count, and how. A change means a recount."""

    model: str
    archive_mark: int
    removals: int
    event_types: str

    @classmethod
    def of(cls, model: Manifest, removals: int, event_types: dict[str, EventType]) -> Self:
        meanings = {name: meaning.model_dump() for name, meaning in event_types.items()}
        return cls(
            model.version, model.archive_mark, removals, json.dumps(meanings, sort_keys=True)
        )


class Head(msgspec.Struct, frozen=True):
    """Which statistics these are."""

    lineage: str
    """Updates apply only within a lineage, since a recount numbers the rows anew."""
    end: int
    """They have the archive's rows below this arrival number."""
    basis: Basis


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "snapshot"

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer. Raises InputError if there is another."""
        self._folder.mkdir(exist_ok=True)
        with claimed(self._folder / "lock", "Another worker keeps the statistics."):
            for draft in self._folder.glob(".draft-*"):  # A killed writer may have left one.
                draft.unlink()
            yield

    def head(self) -> Head | None:
        with suppress(*_UNREADABLE), self._path.open("rb") as file:
            if file.readline(len(_FORMAT)) == _FORMAT:
                return msgspec.json.decode(file.readline(), type=Head)
        return None

    def stamp(self) -> tuple[int, int] | None:
        """The file's size and time, which show whether it has been touched. None if it is gone."""
        with suppress(OSError):
            return (status := self._path.stat()).st_size, status.st_mtime_ns
        return None

    def read(self) -> tuple[Head, Statistics] | None:
        with suppress(*_UNREADABLE), self._path.open("rb") as file:
            if file.readline(len(_FORMAT)) == _FORMAT:
                head = msgspec.json.decode(file.readline(), type=Head)
                return head, Statistics.of(Update.decode(file.read()))
        return None

    def write(self, head: Head, statistics: Statistics) -> None:
        with atomic_write(self._path) as draft, draft.open("wb") as file:
            file.writelines(
                [_FORMAT, msgspec.json.encode(head), b"\n", statistics.snapshot().encode()]
            )

    def for_serving(
        self, folder: Path, model: Manifest, contents: ArchiveManifest
    ) -> tuple[Head, Statistics]:
        """The snapshot, unless the bundle in `folder` has counted rows that it lacks."""
        if stored := self.read():
            imports = (segment.end for segment in contents.segments if segment.imported)
            unvetted = (end for end in imports if end > stored[0].basis.archive_mark)
            if min([stored[0].end + 1, *unvetted]) > model.archive_mark or not model.half_life:
                return stored
        return bundled_head(model), Statistics.decode(read_blob(folder, model, "statistics"))


def bundled_head(model: Manifest) -> Head:
    """The head of the statistics that a bundle was trained with."""
    return Head(
        model.version, model.archive_mark, Basis.of(model, model.removals, model.event_types)
    )
