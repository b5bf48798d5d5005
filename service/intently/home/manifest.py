"""The archive's manifest: which Parquet files it has."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Final

from pydantic import BaseModel, Field

from intently.config.event_types import EventTypes

FORMAT: Final = 2


def new_id() -> str:
    return secrets.token_hex(16)


class Segment(BaseModel):
    """One immutable Parquet file of the archive."""

    file: str
    checksum: str
    rows: int
    end: int
    """For events, one more than the last arrival (row) number; for item changes, the last time."""
    imported: int | None = None
    """The number of the import that added the segment. None for posted rows."""


class Import(BaseModel):
    number: int
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    files: list[str]
    undone: bool = False
    format: int = FORMAT
    """The format version of the release that read the files."""


class ArchiveManifest(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=new_id)
    """Ties a Redis to the archive that it was backfilled from. A backup gets a new id."""
    secret: str = Field(default_factory=lambda: secrets.token_hex(32))
    """The key for hashing erased ids into tombstones."""
    end: int = 0
    """The next arrival number. Events are numbered in the order in which they are archived."""
    segments: list[Segment] = []
    """The events."""
    withdrawn: list[Segment] = []
    """The events of undone imports, kept until a backfill has removed them from Redis."""
    feeds: list[Segment] = []
    """The item changes that each feed (item file) made."""
    logged: list[Segment] = []
    """What logs have said of their items, such as titles. It counts while there is no feed."""
    changes: list[Segment] = []
    """Posted changes of items."""
    erasures: list[Segment] = []
    """The tombstones of erased users."""
    imports: list[Import] = []
    former_fields: list[str] = []
    """The item fields of undone imports, which requests may still name."""
    event_types: EventTypes = EventTypes()

    @property
    def changes_end(self) -> int:
        """The time of the newest archived item change that was posted, or 0."""
        return self.changes[-1].end if self.changes else 0

    @property
    def item_files(self) -> list[Segment]:
        """The imported item changes that count."""
        return self.feeds or self.logged

    @property
    def tombstones(self) -> int:
        return sum(segment.rows for segment in self.erasures)

    @property
    def removals(self) -> int:
        """A count that rises with each erasure and each undone import."""
        return self.tombstones + sum(entry.undone for entry in self.imports)

    @property
    def parts(self) -> list[Segment]:
        items = *self.feeds, *self.logged, *self.changes
        return [*self.segments, *self.withdrawn, *items, *self.erasures]

    @property
    def files(self) -> set[str]:
        return {segment.file for segment in self.parts}

    def fingerprint(self) -> str:
        """A digest that changes whenever the training data does."""
        events = self.end, sum(segment.rows for segment in self.segments)
        state = events, [feed.file for feed in self.item_files], self.changes_end
        return hashlib.sha256(repr(state).encode()).hexdigest()
