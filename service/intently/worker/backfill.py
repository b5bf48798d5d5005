"""The one way to rebuild histories in Redis from the record: the archive, and then the streams."""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Final

import polars as pl

from intently.domain.events import Event
from intently.domain.log import (
    IS_LOGIN,
    TIME,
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

_EVENTS_AT_ONCE: Final = 8_000
_USERS_AT_ONCE: Final = 512


async def rebuild(store: Store, view: View, ids: pl.Series | None, archived: Cursor) -> None:
    """Rebuild everyone, or those with these ids and the users who logged in as such visitors.

    The streams are in `view` up to `archived`. The caller holds the archive's lock throughout, so
    that every other acknowledged event stays in them.
    """
    tail = _Tail(store.streams, archived)
    await tail.read_on()
    waiting = view.surviving(from_histories(tail.take_events()))
    waiting = waiting.with_columns(pl.col("arrival") + view.contents.end)
    log = pl.concat([view.scan(), waiting.lazy()])
    if ids is None:
        rows = log.collect()
        ids = pl.concat([rows["user_id"], view.withdrawn_ids(0)])
    else:
        users = log.filter(IS_LOGIN, pl.col("anonymous_id").is_in(ids.implode())).select("user_id")
        ids = pl.concat([ids, users.collect().to_series()])
        rows = of_users(log, ids)
    rows = stitched(distinct(rows) if waiting.height else rows)
    doubtful: list[str] = []

    def rebuilt(user_id: str, current: list[Event]) -> list[Event]:
        if user_id in tail.erased:  # The worker rebuilds the user when it archives that.
            return current
        if not current:
            return recorded[user_id]
        known = set(recorded[user_id])
        unknown = [event for event in current if event not in known]
        if any(e not in tail.events and (user_id, e.anonymous_id) in tail.logins for e in unknown):
            doubtful.append(user_id)  # A login since the record was read may have moved it here.
        newer = (event for event in unknown if event in tail.events)
        return sorted([*recorded[user_id], *newer], key=attrgetter("time"))

    for recorded in _in_chunks(rows, ids.unique()):
        await store.histories.edit(
            recorded, rebuilt, users_per_read=_USERS_AT_ONCE, after_read=tail.read_on
        )
    if doubtful:
        await rebuild(store, view, pl.Series(doubtful), archived)


class _Tail:
    """Follows the streams, and keeps what has come since `take_events`."""

    def __init__(self, streams: Streams, start: Cursor) -> None:
        self._streams, self._cursor = streams, start
        self._posted: list[tuple[str, list[Event]]] = []
        self.events: set[Event] = set()
        self.logins: set[tuple[str, str]] = set()
        """Each user and visitor."""
        self.erased: set[str] = set()

    async def read_on(self) -> None:
        while True:
            stretch = await self._streams.read(self._cursor)
            self._cursor = stretch.end
            self.erased.update(stretch.erasures)
            for user_id, events in chain(stretch.histories, stretch.afterwards):
                self._posted.append((user_id, events))
                self.events.update(events)
                self.logins.update(
                    (user_id, e.anonymous_id) for e in events if is_login(user_id, e)
                )
            if not stretch.is_cut_short:
                return

    def take_events(self) -> list[tuple[str, list[Event]]]:
        posted, self._posted, self.events, self.logins = self._posted, [], set(), set()
        return posted


def _in_chunks(rows: pl.DataFrame, user_ids: pl.Series) -> Iterator[dict[str, list[Event]]]:
    """The histories of those users, even if empty, a few thousand events at a time."""
    theirs = rows.filter(pl.col("user_id").is_in(user_ids.implode()))
    empty = user_ids.filter(~user_ids.is_in(theirs["user_id"].unique().implode()))
    chunk, size = {}, 0
    for user_id, events in chain(histories(theirs), ((user_id, []) for user_id in empty)):
        chunk[user_id], size = events, size + len(events)
        if size >= _EVENTS_AT_ONCE or len(chunk) == _USERS_AT_ONCE:
            yield chunk
            chunk, size = {}, 0
    yield chunk


async def misjoined_visitors(store: Store, view: View, posted: pl.DataFrame) -> list[str]:
    """The visitors of newly archived events whom the quick move at login may have got wrong, as an
    event or a login came late, or the move was cut short. Older rows of the archive are skipped."""
    posted = posted.drop_nulls("anonymous_id")
    if posted.is_empty():
        return []
    visitor = pl.col("anonymous_id")
    is_recent = pl.col("timestamp") >= pl.lit(posted["timestamp"].min())
    is_theirs = visitor.is_in(posted["anonymous_id"].implode())
    logins = view.scan().filter(is_recent, is_theirs, IS_LOGIN).collect()
    shared = logins.filter(pl.col("user_id").n_unique().over(visitor) > 1)["anonymous_id"]
    last_login = dict(logins.group_by(visitor).agg(TIME.max()).iter_rows())
    moved = dict(
        histories(stitched(pl.concat([posted.remove(IS_LOGIN), logins])).drop_nulls("login"))
    )
    held = await store.histories.of({*last_login, *moved})
    left_behind = (
        name
        for name, time in last_login.items()
        if any(event.anonymous_id == name and event.time <= time for event in held.get(name, ()))
    )
    astray = (_misplaced(visits, held.get(user, [])) for user, visits in moved.items())
    return list({*shared, *left_behind, *(visit.anonymous_id for visit in chain(*astray))})


def _misplaced(visits: list[Event], history: list[Event]) -> list[Event]:
    """The visits that a history lacks, or may have out of order among others of their time."""
    held = set(history)
    tied = {event.time for event in held.difference(visits)}
    return [visit for visit in visits if visit not in held or visit.time in tied]
