"""Changing the archive.

An edit only writes new files, which nobody sees until it is committed.
"""

import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Final

import msgspec
import polars as pl

from intently.contract.disk import appearing
from intently.contract.events import erasure_hash
from intently.contract.items import Change, Item, Items, feed_changes
from intently.contract.log import CONTENT_IDENTITY, ID_IDENTITY, distinct
from intently.home.contents import Segment
from intently.home.view import CHANGES, ERASURES, View

_LARGEST_MERGE: Final = 500_000


class Edit(View):
    def add_events(self, events: pl.DataFrame, imported: int | None = None) -> int:
        """Add the events that the archive lacks, and say how many those were."""
        new = self._unknown(distinct(self.surviving(events)))
        new = new.with_columns(arrival=self.contents.end + pl.int_range(pl.len()))
        self.contents.end += new.height
        self._append(self.contents.segments, new, self.contents.end, imported)
        return new.height

    def add_feed(self, former: Items, feed: Mapping[str, Item], imported: int) -> list[Change]:
        """Record how an item file differs from the `former`."""
        feeds, changes = self.contents.feeds, list(feed_changes(former, feed))
        now = max([time.time_ns() // 1000, *(s.end + 1 for s in (*feeds, *self.contents.changes))])
        self._append(feeds, _table((now, change) for change in changes), now, imported)
        return changes

    def add_changes(self, posted: Iterable[tuple[int, Change]]) -> None:
        """Their times rise, which tells the new ones."""
        if new := [timed for timed in posted if timed[0] > self.contents.changes_end]:
            self._append(self.contents.changes, _table(new), new[-1][0])

    def erase(self, times: Mapping[str, int]) -> pl.DataFrame:
        """Remember when these users were erased, and remove and return all their events."""
        hashes = [(erasure_hash(user, self.contents.secret), own) for user, own in times.items()]
        self._append(self.contents.erasures, pl.DataFrame(hashes, ERASURES, orient="row"), 0)
        return self.remove(pl.col("user_id").is_in(list(times)))

    def remove(self, unwanted: pl.Expr) -> pl.DataFrame:
        """Rewrite the files that hold such events without them, and return those."""
        removed = [self.scan([]).collect()]
        for segment in *self.contents.segments, *self.contents.withdrawn:
            removed.append(self.scan([segment]).filter(unwanted).collect())
            if removed[-1].height:
                segment.file = self._write(self.scan([segment]).remove(unwanted))
                segment.rows -= removed[-1].height
        return pl.concat(removed)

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

    def _append(
        self, segments: list[Segment], rows: pl.DataFrame, end: int, imported: int | None = None
    ) -> None:
        """Posted rows absorb the newest posted segments while those are of like size, which keeps
        their count logarithmic although the worker adds one every second."""
        if rows.is_empty():
            return
        while imported is None and segments and segments[-1].imported is None:
            if segments[-1].rows > min(2 * rows.height, _LARGEST_MERGE):
                break
            rows = self.scan([segments.pop()]).collect().vstack(rows)
        file = self._write(rows.lazy())
        segments.append(Segment(file=file, rows=rows.height, end=end, imported=imported))

    def _write(self, rows: pl.LazyFrame) -> str:
        name = f"part-{uuid.uuid4().hex}.parquet"
        with appearing(self.folder / name) as draft:
            rows.sink_parquet(draft)
        return name


def _table(changes: Iterable[tuple[int, Change]]) -> pl.DataFrame:
    rows = [(time, msgspec.json.encode(change).decode()) for time, change in changes]
    return pl.DataFrame(rows, CHANGES, orient="row")
