"""The archive: every event once, and the item feed, as Parquet files listed by a manifest.

A change writes new files, then replaces the manifest, so it happens whole or not at all.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import polars as pl
from pydantic import BaseModel, Field

from intently.contract.disk import appearing, locked
from intently.contract.errors import InputError, check_format
from intently.contract.log import CONTENT_IDENTITY, ID_IDENTITY, SCHEMA, distinct

FORMAT: Final = 1
_LARGEST_MERGE: Final = 500_000


class Segment(BaseModel):
    file: str
    rows: int
    end: int
    """One more than its last arrival number."""
    source: str | None
    """The name of the imported file, or None for posted events."""


class Contents(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Tells this home from others, to a Redis that was filled from one of them."""
    segments: list[Segment] = []
    feeds: list[str] = []
    """Each version of the item file, oldest first."""

    @property
    def end(self) -> int:
        return self.segments[-1].end if self.segments else 0


class View:
    """The archive at one moment."""

    def __init__(self, folder: Path, contents: Contents) -> None:
        self.folder, self.contents = folder, contents

    def scan(self) -> pl.LazyFrame:
        files = [self.folder / segment.file for segment in self.contents.segments]
        return pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=SCHEMA)

    def feed(self) -> pl.DataFrame | None:
        feeds = self.contents.feeds
        return pl.read_parquet(self.folder / feeds[-1], glob=False) if feeds else None


class Change(View):
    """A view that can be added to. Nobody else sees the additions until it is committed."""

    def add_events(self, events: pl.DataFrame, source: str | None) -> int:
        """Add the events that the archive lacks, and say how many those were."""
        start = self.contents.end
        new = self._unknown(distinct(events)).with_columns(arrival=start + pl.int_range(pl.len()))
        if new.height:
            rows = new if source else self._with_small_posted_segments(new)
            file = self._write("events", rows)
            segment = Segment(file=file, rows=rows.height, end=start + new.height, source=source)
            self.contents.segments.append(segment)
        return new.height

    def set_feed(self, items: pl.DataFrame) -> None:
        former = self.feed()
        if former is None or not items.equals(former):
            self.contents.feeds.append(self._write("items", items))

    def _unknown(self, events: pl.DataFrame) -> pl.DataFrame:
        # These filters let Parquet's statistics skip old files when the events are recent.
        time, event_id, times = pl.col("timestamp"), pl.col("event_id"), events["timestamp"]
        near = time.is_between(pl.lit(times).min(), pl.lit(times).max())
        alike = self.scan().filter(
            event_id.is_null(), near | time.is_null() if times.has_nulls() else near
        )
        named = self.scan().filter(event_id.is_in(events["event_id"].drop_nulls().implode()))
        return (
            events.lazy()
            .join(named, on=ID_IDENTITY, how="anti", maintain_order="left")
            .join(
                alike,
                on=(*CONTENT_IDENTITY, "event_id"),
                how="anti",
                nulls_equal=True,
                maintain_order="left",
            )
            .collect()
        )

    def _with_small_posted_segments(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Absorb the newest segments while they are of like size, which keeps their count
        logarithmic although the worker adds one every second."""
        segments = self.contents.segments
        while segments and not segments[-1].source:
            if segments[-1].rows > min(2 * rows.height, _LARGEST_MERGE):
                break
            rows = pl.read_parquet(self.folder / segments.pop().file, glob=False).vstack(rows)
        return rows

    def _write(self, kind: str, rows: pl.DataFrame) -> str:
        name = f"{kind}-{uuid.uuid4().hex}.parquet"
        with appearing(self.folder / name) as draft:
            rows.write_parquet(draft)
        return name


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest, self._lock = folder / "manifest.json", folder / "lock"

    @contextmanager
    def reading(self) -> Iterator[View]:
        """Changes wait until the block ends, so collect what is needed and leave."""
        self.contents()  # Says so if there is no archive, and hence no lock.
        with locked(self._lock, shared=True):
            yield View(self.folder, self.contents())

    @contextmanager
    def changing(self) -> Iterator[Change]:
        """Commit the block's additions if it ends without an error."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self._lock):
            if not self._manifest.exists():
                self._start()
            change = Change(self.folder, self.contents())
            try:
                yield change
                self._commit(change.contents)
            finally:
                self._remove_unlisted()

    def contents(self) -> Contents:
        if not self.folder.exists():
            raise InputError(
                f"There are no events in {self.folder.parent} yet. Run `intently train events.csv`"
                ", or point --home at the folder that has them."
            )
        try:
            stored = json.loads(self._manifest.read_bytes())
            check_format(self._manifest, stored["format"], FORMAT)
            return Contents.model_validate(stored)
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise self._damaged() from error

    def _start(self) -> None:
        if any(self.folder.glob("*.parquet")):  # A new manifest would have these removed.
            raise self._damaged()
        self._commit(Contents())

    def _commit(self, contents: Contents) -> None:
        with appearing(self._manifest) as draft:
            draft.write_text(contents.model_dump_json(indent=2))

    def _remove_unlisted(self) -> None:
        """Merged segments, and whatever a failed or killed change left."""
        contents = self.contents()
        listed = {*contents.feeds, *(segment.file for segment in contents.segments)}
        for pattern in "events-*.parquet", "items-*.parquet", ".draft-*":
            for path in self.folder.glob(pattern):
                if path.name not in listed:
                    path.unlink()

    def _damaged(self) -> InputError:
        return InputError(f"{self._manifest} is missing or damaged. Restore it from a backup.")
