"""The archive's new rows go to Redis, and what was posted to Redis goes to the archive."""

import asyncio
import secrets
from typing import Final

import polars as pl
from msgspec.structs import replace

from intently.contract.errors import InputError
from intently.contract.log import IS_JOIN, from_histories, joined
from intently.home.edit import Edit
from intently.home.layout import Home
from intently.jobs.filling import difference, in_calls
from intently.store.store import Held, Posted, Store

_ENTRIES_PER_STREAM: Final = 2_000


class Sync:
    """Both directions are safe to repeat, so any number may run, and any may be killed."""

    def __init__(self, home: Home, store: Store) -> None:
        self._archive, self._results, self._store = home.archive, home.results, store
        self.turn = asyncio.Lock()
        """For tasks of one loop, which would block each other on the archive's own lock."""

    async def settle(self) -> None:
        """Fill Redis, and archive all that it had acknowledged when this began."""
        async with self.turn:
            await self.fill()
            if self._archive.contents().withdrawn and (end := (await self.claim()).end):
                with self._archive.editing() as edit:
                    edit.contents.withdrawn = [s for s in edit.contents.withdrawn if s.end > end]
            # An erasure can add its visitors' to the stream, and they their own.
            for _ in range(4 + await self._store.backlog() // _ENTRIES_PER_STREAM):
                if not await self.archive_posted():
                    break

    async def claim(self) -> Held:
        """What Redis holds of this archive. An empty Redis becomes this archive's."""
        archive_id = self._archive.contents().id
        while (held := await self._store.held()) is None:
            await self._store.swap_held(None, Held(archive_id, secrets.token_hex(8)))
        if held.archive != archive_id:
            raise InputError(
                f"This Redis holds the histories of another home than {self._archive.folder.parent}"
                ". Use that home, another Redis database (redis://HOST/1), or empty this one."
            )
        return held

    async def fill(self) -> None:
        """Bring Redis up to date with imports, and with imports taken back."""
        held, histories = await self.claim(), self._store.histories
        if held.end == self._archive.contents().end:
            return
        with self._archive.reading() as view:
            wrong, missing = difference(view, held.end)
        for some in in_calls(wrong):
            await histories.merge(some, "remove")
        for some in in_calls(missing, histories.largest_cap):
            await histories.merge(some, "add")
        await self._store.swap_held(held, replace(held, end=view.contents.end))

    async def archive_posted(self) -> bool:
        """Archive a stretch of the streams, and say whether more may be waiting."""
        held = await self.claim()
        posted = await self._store.unarchived(_ENTRIES_PER_STREAM)
        changes = (await self._store.changes.after(self._archive.contents().changes_end)).changes
        if not posted.entries and not changes:
            return False
        with self._archive.editing() as edit:
            was_filled = held.end == edit.contents.end
            if posted.erasures:
                await self._erase(edit, posted)
            edit.add_events(from_histories(posted.histories))
            edit.add_changes(changes)
        # After a crash here the entries come again, and the archive knows them by identity.
        await self._store.forget(posted)
        if changes:
            await self._store.changes.forget(edit.contents.changes_end)
        if was_filled:  # These rows came from Redis, so it need not be filled with them.
            await self._store.swap_held(held, replace(held, end=edit.contents.end))
        is_full = any(len(ids) == _ENTRIES_PER_STREAM for ids in posted.entries.values())
        return is_full or bool(posted.erasures)

    async def _erase(self, edit: Edit, posted: Posted) -> None:
        """Redis's part comes before the commit, after which nothing says what it was."""
        done = dict(edit.erased(pl.Series(list(posted.erasures))).iter_rows())
        times = {user: time for user, time in posted.erasures.items() if time > done.get(user, 0)}
        removed = edit.erase(times)
        self._results.erase(times)
        visitors = removed.filter(IS_JOIN).select("anonymous_id", "user_id").unique().iter_rows()
        for visitor, time in (posted.visitors | {v: times[user] for v, user in visitors}).items():
            await self._store.histories.erase(visitor, unless_since=time)
        # An erased visitor's events may have moved to a user who stays.
        joins = edit.scan().filter(IS_JOIN, pl.col("anonymous_id").is_in(list(times))).collect()
        moved = joined(pl.concat([removed, joins])).join(removed, on="arrival", how="semi")
        for some in in_calls(moved.remove(pl.col("user_id").is_in(list(times)))):
            await self._store.histories.merge(some, "remove")
