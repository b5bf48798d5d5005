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
    file: str
    checksum: str
    rows: int
    end: int
    """Of events, one more than the last arrival number; of item changes, the last time."""
    imported: int | None = None
    """The number of its import. None for what was posted."""


class Import(BaseModel):
    number: int
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    files: list[str]
    undone: bool = False


class ArchiveManifest(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=new_id)
    """Tells this home from others, its backups too, to a Redis that was filled from one."""
    secret: str = Field(default_factory=lambda: secrets.token_hex(32))
    """The key of erased ids' hashes."""
    end: int = 0
    """The next arrival number."""
    segments: list[Segment] = []
    withdrawn: list[Segment] = []
    """Events of imports that were taken back, kept until Redis has let them go."""
    feeds: list[Segment] = []
    """What each item file changed."""
    changes: list[Segment] = []
    """Posted changes of items."""
    erasures: list[Segment] = []
    imports: list[Import] = []
    former_fields: list[str] = []
    """The item fields of imports that were taken back, which requests may still name."""
    event_types: EventTypes = EventTypes()

    @property
    def changes_end(self) -> int:
        return self.changes[-1].end if self.changes else 0

    @property
    def parts(self) -> list[Segment]:
        return [*self.segments, *self.withdrawn, *self.feeds, *self.changes, *self.erasures]

    @property
    def files(self) -> set[str]:
        return {segment.file for segment in self.parts}

    def fingerprint(self) -> str:
        """Changes with anything that a model could learn."""
        events = self.end, sum(segment.rows for segment in self.segments)
        state = self.id, events, [feed.file for feed in self.feeds], self.changes_end
        return hashlib.sha256(repr(state).encode()).hexdigest()
