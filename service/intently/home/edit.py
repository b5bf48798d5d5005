"""Changing the archive.

An edit only writes new files, which nobody sees until it is committed.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Final, Literal

import msgspec
import polars as pl

from intently.contract.disk import checksum
from intently.contract.events import LAST_TIME, erasure_hash
from intently.contract.items import Change, Item, Items, feed_changes
from intently.contract.log import IDENTITY, TIME, distinct, joined, linked
from intently.files.writing import write_parquet
from intently.home.contents import Segment
from intently.home.view import CHANGES, ERASURES, View, moment_names

_LARGEST_MERGE: Final = 500_000


class Edit(View):
    def add_events(self, events: pl.DataFrame, imported: int | None = None) -> int:
        """Add the events that the archive lacks, and say how many those were."""
        events = distinct(self.surviving(events))
        known, moved = self._copies(events), 0
        if imported is None:
            # The posted event replaces a file's copy, or undoing that import would take it too.
            files = [segment for segment in self.contents.segments if segment.imported]
            in_files = (
                self.scan(files).filter(_is_among(known)).collect() if known.height else known
            )
            if moved := in_files.height:
                self.remove(_is_among(in_files))
                known = known.remove(_is_among(in_files))
        new = _matching(events.lazy(), known.lazy(), "anti").collect() if known.height else events
        new = new.with_columns(arrival=self.contents.end + pl.int_range(pl.len()))
        self.contents.end += new.height
        self._append(self.contents.segments, new, self.contents.end, imported)
        return new.height - moved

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
        """Remember when these users were erased, and remove and return all that is theirs.

        What they did as the visitor of a user who stays is that user's, and only loses their id.
        """
        user, visitor, ids = pl.col("user_id"), pl.col("anonymous_id"), list(times)
        circle = linked(pl.DataFrame({"user_id": ids}, {"user_id": pl.String}), self.joins())
        rows = self.scan().filter(user.is_in(circle.implode())).collect()
        owned = joined(rows)
        theirs, others = owned.filter(user.is_in(ids)), owned.remove(user.is_in(ids))
        owner = pl.col("arrival").replace_strict(
            others["arrival"], others["user_id"], default=None, return_dtype=pl.String
        )
        self._rewrite(
            user.is_in(ids) | visitor.is_in(ids) | _is_among(theirs),
            lambda own: (
                own.remove(_is_among(theirs))
                .with_columns(
                    user_id=pl.when(user.is_in(ids)).then(owner).otherwise(user),
                    anonymous_id=pl.when(~visitor.is_in(ids)).then(visitor),
                )
                .drop_nulls("user_id")
            ),
        )
        ahead = rows.filter(_is_among(theirs), TIME.gt(min(times.values(), default=LAST_TIME)))
        names = {**dict.fromkeys(moment_names(ahead), 0), **times}
        hashes = [(erasure_hash(name, self.contents.secret), own) for name, own in names.items()]
        self._append(self.contents.erasures, pl.DataFrame(hashes, ERASURES, orient="row"), 0)
        return theirs

    def remove(self, unwanted: pl.Expr) -> None:
        self._rewrite(unwanted, lambda rows: rows.remove(unwanted))

    def _rewrite(self, touched: pl.Expr, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> None:
        """Change the files that have a `touched` event."""
        for segment in *self.contents.segments, *self.contents.withdrawn:
            if self.scan([segment]).filter(touched).head(1).collect().height:
                segment.file, segment.checksum = self._write(change(self.scan([segment])))
                segment.rows = self.scan([segment]).select(pl.len()).collect().item()

    def _copies(self, events: pl.DataFrame) -> pl.DataFrame:
        """The archive's rows that are one of these events."""
        # These filters let Parquet's statistics skip old files when the events are recent.
        time, event_id, times = pl.col("timestamp"), pl.col("event_id"), events["timestamp"]
        near = time.is_between(pl.lit(times).min(), pl.lit(times).max())
        alike = self.scan().filter(
            event_id.is_null(), near | time.is_null() if times.has_nulls() else near
        )
        named = self.scan().filter(event_id.is_in(events["event_id"].drop_nulls().implode()))
        near_by = pl.concat([alike, named]).collect()
        return (
            _matching(near_by.lazy(), events.lazy(), "semi").collect()
            if near_by.height
            else near_by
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
        file, own = self._write(rows.lazy())
        segments.append(
            Segment(file=file, checksum=own, rows=rows.height, end=end, imported=imported)
        )

    def _write(self, rows: pl.LazyFrame) -> tuple[str, str]:
        """The new file's name and checksum."""
        name = f"part-{uuid.uuid4().hex}.parquet"
        write_parquet(rows, self.folder / name)
        return name, checksum(self.folder / name)


def _is_among(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("arrival").is_in(rows["arrival"].implode())


def _matching(
    rows: pl.LazyFrame, others: pl.LazyFrame, how: Literal["semi", "anti"]
) -> pl.LazyFrame:
    return rows.join(others, on=IDENTITY, how=how, nulls_equal=True, maintain_order="left")


def _table(changes: Iterable[tuple[int, Change]]) -> pl.DataFrame:
    rows = [(time, msgspec.json.encode(change).decode()) for time, change in changes]
    return pl.DataFrame(rows, CHANGES, orient="row")
