"""The archive's new rows go to Redis, and what was posted to Redis goes to the archive."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Final, Self

import polars as pl
from msgspec.structs import replace

from intently.contract.errors import InputError
from intently.contract.events import Event
from intently.contract.log import IS_JOIN, from_histories, only_newest
from intently.contract.settings import Settings
from intently.home.edit import Edit
from intently.home.layout import Home
from intently.jobs.filling import difference, in_calls
from intently.jobs.visitors import drop_visitor_ids, mend_late_posts
from intently.store.store import Held, Store

_ENTRIES_PER_STREAM: Final = 2_000


class Sync:
    """Both directions are safe to repeat, so any number may run, and any may be killed."""

    def __init__(self, home: Home, store: Store) -> None:
        self._archive, self._results, self.store = home.archive, home.results, store

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings) -> AsyncIterator[Self]:
        """Connect, and make sure that this Redis and this archive belong together."""
        home = Home(settings.home)
        async with Store.open(url, settings, home.archive.contents().secret) as store:
            await (sync := cls(home, store)).claim()
            yield sync

    async def settle(self) -> None:
        """Fill Redis, and archive all that it had acknowledged when this began."""
        await self.fill()
        if self._archive.contents().withdrawn and (end := (await self.claim()).end):
            with self._archive.editing() as edit:
                edit.contents.withdrawn = [s for s in edit.contents.withdrawn if s.end > end]
        # An erasure can add its visitors' to the stream, and they their own.
        for _ in range(4 + await self.store.backlog() // _ENTRIES_PER_STREAM):
            if not await self.archive_posted():
                break
        if archived := self._archive.contents().changes_end:
            await self.store.changes.forget(archived)

    async def claim(self) -> Held:
        """What Redis holds of this archive: nothing, if it is new or has lost any part."""
        archive_id = self._archive.contents().id
        while True:
            held = await self.store.held()
            if held and held.archive != archive_id:
                raise InputError(
                    "This Redis holds the histories of another home than "
                    f"{self._archive.folder.parent}. Use that home, another Redis database "
                    "(redis://HOST/1), or empty this one."
                )
            if held and await self.store.is_whole():
                return held
            await self.store.start_afresh(held, archive_id)

    async def fill(self) -> None:
        """Bring Redis up to date with imports, and with imports taken back."""
        held, histories = await self.claim(), self.store.histories
        if held.end == self._archive.contents().end:
            return
        with self._archive.reading() as view:
            wrong, missing = difference(view, held.end)
            erasures = view.erasures() if held.end is None else None
        if erasures is not None:
            await histories.restore_erasures(erasures.rows())
        for some in in_calls(wrong):
            await histories.merge(some, "remove")
        for some in in_calls(only_newest(missing, histories.largest_cap)):
            await histories.merge(some, "add")
        await self.store.swap_held(held, replace(held, end=view.contents.end))

    async def archive_posted(self) -> bool:
        """Archive a stretch of the streams, and say whether more may be waiting."""
        held = await self.claim()
        posted = await self.store.unarchived(_ENTRIES_PER_STREAM)
        changes = (await self.store.changes.after(self._archive.contents().changes_end)).changes
        if not posted.entries and not changes:
            return False
        with self._archive.editing() as edit:
            was_filled = held.end == edit.contents.end
            await self._add(edit, posted.histories)
            if posted.erasures:
                await self._erase(edit, posted.erasures)
                await self._add(edit, posted.afterwards)
            edit.add_changes(changes)
        # After a crash here the entries come again, and the archive knows them by identity.
        await self.store.forget(posted)
        if was_filled:  # These rows came from Redis, so it need not be filled with them.
            await self.store.swap_held(held, replace(held, end=edit.contents.end))
        is_full = any(len(ids) == _ENTRIES_PER_STREAM for ids in posted.entries.values())
        return is_full or bool(posted.erasures)

    async def _add(self, edit: Edit, posted: list[tuple[str, list[Event]]]) -> None:
        edit.add_events(events := from_histories(posted))
        await mend_late_posts(self.store.histories, edit, events)

    async def _erase(self, edit: Edit, erasures: Mapping[str, int]) -> None:
        """Visitors are erased before the commit, after which nothing says who they were."""
        done = dict(edit.erased(pl.Series(list(erasures))).iter_rows())
        times = {user: time for user, time in erasures.items() if time > done.get(user, 0)}
        await drop_visitor_ids(self.store.histories, edit, times.keys())
        visitors = edit.erase(times).filter(IS_JOIN).select("anonymous_id", "user_id").unique()
        self._results.erase(times)
        for visitor, user in visitors.iter_rows():
            await self.store.histories.erase(visitor, unless_since=times[user])
