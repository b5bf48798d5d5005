"""Changing the archive.

An edit only writes new files, which nobody sees until it is committed.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Final, Literal, NamedTuple

import msgspec
import polars as pl

from intently.domain.erasure import Tombstone, event_tombstones, tombstones
from intently.domain.events import event_types, use_event_types
from intently.domain.items import Change, Item, Items, feed_changes
from intently.domain.log import (
    IDENTITY,
    IS_ANONYMOUS,
    IS_LOGIN,
    SCHEMA,
    TIME,
    distinct,
    histories,
    of_users,
    stitched,
)
from intently.domain.ratings import with_rating_threshold
from intently.home.identities import may_be_in
from intently.home.manifest import Segment
from intently.home.view import CHANGES, ERASURES, View
from intently.util.disk import checksum
from intently.util.tables import scan_parquet, write_parquet

_LARGEST_MERGE: Final = 500_000
"""A segment of more rows is not merged again, which bounds one edit's rewriting. A round value."""


class Erasure(NamedTuple):
    """What erasing some users did to the archive."""

    tombstones: dict[bytes, int]
    visitors: list[str]
    """The anonymous ids that had logged in as one of the users."""
    changed_ids: list[str]
    """The ids of all users and visitors whose history has changed."""


class Edit(View):
    """A transaction on the archive. A segment is one Parquet file, of imported or posted rows."""

    def add_events(self, events: pl.DataFrame, imported: int | None = None) -> pl.DataFrame:
        """Add the events that are neither duplicates nor erased, and return those rows of `events`.
        `imported` is the number of their import, or None if they were posted."""
        events = distinct(self.surviving(events))
        duplicates = self._duplicates(events)
        if not duplicates:
            self._append_events(events, imported)
            return events
        new = _matching(events, pl.concat(duplicates.values()), "anti")
        # A posted event replaces a file's copy, or undoing that import would take it too.
        files = {self.folder / part.file for part in self.contents.segments if part.imported}
        if imported is None and (
            in_files := [duplicates[file] for file in files & duplicates.keys()]
        ):
            self.remove(_is_among(replaced := pl.concat(in_files)))
            self._append_events(_matching(events, replaced, "semi"), None)
        self._append_events(new, imported)
        return new

    def remember_event_types(self) -> None:
        """Store INTENTLY_EVENT_TYPES in the manifest if set, and refit the rating thresholds."""
        self.contents.event_types = with_rating_threshold(event_types(), self.scan())
        use_event_types(self.contents.event_types)

    def add_feed(self, former: Items, feed: Mapping[str, Item], imported: int) -> list[Change]:
        """Record how a feed (an item file) differs from the `former` one, and return the
        changes."""
        feeds, changes = self.contents.feeds, list(feed_changes(former, feed))
        now = max([time.time_ns() // 1000, *(s.end + 1 for s in (*feeds, *self.contents.changes))])
        self._append(feeds, _table((now, change) for change in changes), now, imported)
        return changes

    def add_logged(self, described: Mapping[str, Item], imported: int) -> int:
        """Record what a log says of its items, as far as it is news, and count those items. It is
        dated before all posted changes, so that it undoes none."""
        logged = self.contents.logged
        known = Items(change for _, change in self.changes(logged)).listed
        changes = [
            (len(logged), Change(item_id, "patch", item))
            for item_id, item in described.items()
            if known.get(item_id, {}) | item != known.get(item_id)
        ]
        self._append(logged, _table(changes), 0, imported)
        return len(changes)

    def add_changes(self, posted: Iterable[tuple[int, Change]]) -> None:
        """Append the posted (time, item change) pairs that are newer than the last archived one."""
        if new := [timed for timed in posted if timed[0] > self.contents.changes_end]:
            self._append(self.contents.changes, _table(new), new[-1][0])

    def erase(self, times: Mapping[str, int]) -> Erasure:
        """Erase each user's events, and their visitors' anonymous events up to the user's time.

        A visitor is an anonymous id that logged in as the user. Its events that are stitched to a
        user who stays are kept, and only lose the anonymous id.
        """
        user, visitor = pl.col("user_id"), pl.col("anonymous_id")
        rows = of_users(self.scan(), pl.Series(list(times), dtype=pl.String))
        is_erased_user = user.is_in(list(times))
        # A login after the erasure must not claim the visits that it erased.
        is_later = _erasure_time(_visitors(rows.filter(is_erased_user), times)) < TIME
        rows = stitched(rows.remove(IS_LOGIN, ~is_erased_user, is_later))
        user_rows = rows.filter(is_erased_user)
        visitors = _visitors(user_rows, times)
        # A visit that is dated ahead was sent before the erasure too.
        is_covered = (_erasure_time(visitors) >= TIME) | (time.time_ns() // 1000 < TIME)
        unclaimed = rows.filter(IS_ANONYMOUS, visitor.is_in(list(visitors)), is_covered)
        other_logins = rows.filter(IS_LOGIN, ~is_erased_user)
        is_erased = _is_among(user_rows) | _is_among(unclaimed)
        owner = pl.col("arrival").replace_strict(
            other_logins["arrival"], other_logins["user_id"], default=user
        )
        self._rewrite(
            is_erased | _is_among(other_logins),
            lambda events: events.remove(is_erased).with_columns(
                user_id=owner, anonymous_id=pl.when(~_is_among(other_logins)).then(visitor)
            ),
        )
        erased, secret = dict(histories(user_rows)), self.contents.secret
        latest = self._add_tombstones(
            *(tombstones(name, erased.get(name, ()), at, secret) for name, at in times.items()),
            *(
                event_tombstones(name, visits, visitors[name], secret)
                for name, visits in histories(unclaimed)
            ),
        )
        changed_ids = [*times, *visitors, *other_logins["user_id"].unique()]
        return Erasure(latest, list(visitors), changed_ids)

    def _add_tombstones(self, *groups: Iterable[Tombstone]) -> dict[bytes, int]:
        """Store the latest tombstone of each key, and return those."""
        latest = dict(sorted(chain(*groups), key=itemgetter(1)))
        rows = pl.DataFrame([*latest.items()], ERASURES, orient="row")
        self._append(self.contents.erasures, rows, 0)
        return latest

    def remove(self, unwanted: pl.Expr) -> None:
        self._rewrite(unwanted, lambda rows: rows.remove(unwanted))

    def _rewrite(self, touched: pl.Expr, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> None:
        """Apply `change` to every segment that has a row matching `touched`."""
        for segment in self.contents.segments:
            if self.scan([segment]).filter(touched).head(1).collect().height:
                segment.file, segment.checksum = self._write(change(self.scan([segment])))
                segment.rows = self.scan([segment]).select(pl.len()).collect().item()

    def _duplicates(self, events: pl.DataFrame) -> dict[Path, pl.DataFrame]:
        """The archived rows that duplicate one of these events, by file."""
        copies = {}
        for file, suspects in may_be_in(self.verified(self.contents.segments), events).items():
            is_suspect_user = pl.col("user_id").is_in(suspects["user_id"].unique().implode())
            rows = scan_parquet([file], SCHEMA).filter(is_suspect_user).collect()
            copies[file] = _matching(rows, suspects, "semi")
        return copies

    def _append_events(self, events: pl.DataFrame, imported: int | None) -> None:
        numbered = events.with_columns(arrival=self.contents.end + pl.int_range(pl.len()))
        self.contents.end += events.height
        self._append(self.contents.segments, numbered, self.contents.end, imported)

    def _append(
        self, segments: list[Segment], rows: pl.DataFrame, end: int, imported: int | None = None
    ) -> None:
        """Append rows as a new segment, with size-tiered compaction: posted rows absorb the newest
        posted segments of like size. That keeps their count logarithmic, although the worker adds
        one every second."""
        if rows.is_empty():
            return
        while imported is None and segments and segments[-1].imported is None:
            if segments[-1].rows > min(2 * rows.height, _LARGEST_MERGE):
                break
            rows = self.scan([segments.pop()], rows.schema).collect().vstack(rows)
        file, digest = self._write(rows.lazy())
        segments.append(
            Segment(file=file, checksum=digest, rows=rows.height, end=end, imported=imported)
        )

    def _write(self, rows: pl.LazyFrame) -> tuple[str, str]:
        """Write a Parquet file, and return its name and checksum."""
        name = f"part-{uuid.uuid4().hex}.parquet"
        write_parquet(rows, self.folder / name)
        return name, checksum(self.folder / name)


def _visitors(user_rows: pl.DataFrame, times: Mapping[str, int]) -> dict[str, int]:
    """The anonymous ids in erased users' rows, each with the latest of its users' erasure times."""
    logins = user_rows.drop_nulls("anonymous_id").select("anonymous_id", "user_id").unique()
    timed = ((visitor, times[user]) for visitor, user in logins.iter_rows())
    return dict(sorted(timed, key=itemgetter(1)))


def _erasure_time(visitors: Mapping[str, int]) -> pl.Expr:
    return pl.col("anonymous_id").replace_strict(visitors, default=None, return_dtype=pl.Int64)


def _is_among(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("arrival").is_in(rows["arrival"].implode())


def _matching(
    rows: pl.DataFrame, others: pl.DataFrame, how: Literal["semi", "anti"]
) -> pl.DataFrame:
    return rows.join(others, on=IDENTITY, how=how, nulls_equal=True, maintain_order="left")


def _table(changes: Iterable[tuple[int, Change]]) -> pl.DataFrame:
    rows = [(time, msgspec.json.encode(change).decode()) for time, change in changes]
    return pl.DataFrame(rows, CHANGES, orient="row")
