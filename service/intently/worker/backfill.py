"""Backfill: rebuilding histories in Redis from the archive and the unarchived streams.

A visitor is an `anonymous_id`, a visit is an event sent under that id alone, and a login is an
event with both ids. Identity stitching gives each visit to the user who next logged in.
"""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Final

import polars as pl

from intently.domain.events import Event
from intently.domain.log import (
    IS_LOGIN,
    TIME,
    by_person,
    distinct,
    from_histories,
    histories,
    of_users,
    stitched,
)
from intently.home.view import View
from intently.store.logins import is_login
from intently.store.store import Store
from intently.store.streams import Cursor, Streams

_EVENTS_PER_CHUNK: Final = 8_000
_USERS_PER_CHUNK: Final = 512
"""These bound one chunk of a backfill, and so how long it blocks Redis. Both are round values."""


async def rebuild(store: Store, view: View, ids: pl.Series | None, archived: Cursor) -> None:
    """Rebuild all histories, or those of `ids` and of the users that those ids logged in as.

    `view` has the streams' entries up to the cursor `archived`. The caller holds the archive's lock
    throughout, so that every other acknowledged event stays in the streams.
    """
    tail = _StreamTail(store.streams, archived)
    await tail.catch_up()
    unarchived = view.surviving(from_histories(tail.take_events()))
    unarchived = unarchived.with_columns(pl.col("arrival") + view.contents.end)
    log = pl.concat([view.scan(), unarchived.lazy()])
    if ids is None:
        rows = log.collect()
        ids = pl.concat([rows["user_id"], view.withdrawn_ids(0)])
    else:
        users = log.filter(IS_LOGIN, pl.col("anonymous_id").is_in(ids.implode())).select("user_id")
        ids = pl.concat([ids, users.collect().to_series()])
        rows = of_users(log, ids)
    rows = by_person(distinct(rows) if unarchived.height else rows)
    to_retry: list[str] = []

    def rebuilt(user_id: str, current: list[Event]) -> list[Event]:
        if user_id in tail.erased:  # The worker rebuilds the user when it archives the erasure.
            return current
        if not current:
            return chunk[user_id]
        known = set(chunk[user_id])
        unknown = [event for event in current if event not in known]
        if any(e not in tail.events and (user_id, e.anonymous_id) in tail.logins for e in unknown):
            to_retry.append(user_id)  # A login since the log was read may have stitched it here.
        newer = (event for event in unknown if event in tail.events)
        return sorted([*chunk[user_id], *newer], key=attrgetter("time"))

    for chunk in _in_chunks(rows, ids.unique()):
        await store.histories.edit(
            chunk, rebuilt, users_per_read=_USERS_PER_CHUNK, after_read=tail.catch_up
        )
    if to_retry:
        await rebuild(store, view, pl.Series(to_retry), archived)


class _StreamTail:
    """Follows the event streams, and keeps what has arrived since `take_events`."""

    def __init__(self, streams: Streams, start: Cursor) -> None:
        self._streams, self._cursor = streams, start
        self._posted: list[tuple[str, list[Event]]] = []
        self.events: set[Event] = set()
        self.logins: set[tuple[str, str]] = set()
        """(user, visitor) pairs."""
        self.erased: set[str] = set()

    async def catch_up(self) -> None:
        while True:
            batch = await self._streams.read(self._cursor)
            self._cursor = batch.end
            self.erased.update(batch.erasures)
            for user_id, events in chain(batch.histories, batch.afterwards):
                self._posted.append((user_id, events))
                self.events.update(events)
                self.logins.update(
                    (user_id, e.anonymous_id) for e in events if is_login(user_id, e)
                )
            if not batch.is_cut_short:
                return

    def take_events(self) -> list[tuple[str, list[Event]]]:
        posted, self._posted, self.events, self.logins = self._posted, [], set(), set()
        return posted


def _in_chunks(rows: pl.DataFrame, user_ids: pl.Series) -> Iterator[dict[str, list[Event]]]:
    """The histories of those users, even if empty, a few thousand events at a time."""
    user_rows = rows.filter(pl.col("user_id").is_in(user_ids.implode()))
    empty = user_ids.filter(~user_ids.is_in(user_rows["user_id"].unique().implode()))
    chunk, size = {}, 0
    for user_id, events in chain(histories(user_rows), ((user_id, []) for user_id in empty)):
        chunk[user_id], size = events, size + len(events)
        if size >= _EVENTS_PER_CHUNK or len(chunk) == _USERS_PER_CHUNK:
            yield chunk
            chunk, size = {}, 0
    yield chunk


async def misjoined_visitors(store: Store, view: View, posted: pl.DataFrame) -> list[str]:
    """Find the visitors in `posted` whom stitching at post time may have got wrong, because an
    event or a login came late or the move was interrupted. Older rows of the archive are
    skipped."""
    posted = posted.drop_nulls("anonymous_id")
    if posted.is_empty():
        return []
    visitor = pl.col("anonymous_id")
    is_recent = pl.col("timestamp") >= pl.lit(posted["timestamp"].min())
    is_posted_visitor = visitor.is_in(posted["anonymous_id"].implode())
    logins = view.scan().filter(is_recent, is_posted_visitor, IS_LOGIN).collect()
    shared_visitors = logins.filter(pl.col("user_id").n_unique().over(visitor) > 1)["anonymous_id"]
    last_login = dict(logins.group_by(visitor).agg(TIME.max()).iter_rows())
    moved = dict(
        histories(stitched(pl.concat([posted.remove(IS_LOGIN), logins])).drop_nulls("login"))
    )
    in_redis = await store.histories.of({*last_login, *moved})
    left_behind = (
        visitor_id
        for visitor_id, time in last_login.items()
        if any(
            event.anonymous_id == visitor_id and event.time <= time
            for event in in_redis.get(visitor_id, ())
        )
    )
    misplaced = (_misplaced(visits, in_redis.get(user, [])) for user, visits in moved.items())
    return list(
        {*shared_visitors, *left_behind, *(visit.anonymous_id for visit in chain(*misplaced))}
    )


def _misplaced(visits: list[Event], history: list[Event]) -> list[Event]:
    """The visits that a history lacks, or may have out of order among others of their time."""
    stored = set(history)
    tied = {event.time for event in stored.difference(visits)}
    return [visit for visit in visits if visit not in stored or visit.time in tied]
