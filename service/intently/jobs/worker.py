"""The worker: the archive's new rows go to Redis, and Redis's posted events go to the archive."""

import asyncio
import logging
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Final, Self

import polars as pl
from msgspec.structs import replace

from intently.contract.errors import InputError, IntentlyError
from intently.contract.log import IS_JOIN, from_histories, joined
from intently.contract.settings import Settings
from intently.home.archive import Archive
from intently.home.edit import Edit
from intently.jobs.filling import difference, in_calls
from intently.store.store import Held, Posted, Store

_PAUSE_SECONDS: Final = 0.5
_ENTRIES_PER_STREAM: Final = 2_000

log = logging.getLogger(__name__)


class Worker:
    """Both directions are safe to repeat, so any number may run, and any may be killed."""

    def __init__(self, archive: Archive, store: Store, archiving: bool) -> None:
        self._archive, self._store, self._archiving = archive, store, archiving

    @classmethod
    @asynccontextmanager
    async def open(
        cls, archive: Archive, url: str, settings: Settings, *, archiving: bool = True
    ) -> AsyncIterator[Self]:
        """Connect, and make sure that this Redis and this archive belong together."""
        async with Store.open(url, settings, archive.contents().secret) as store:
            worker = cls(archive, store, archiving)
            await worker._claim()
            yield worker

    async def run(
        self, stop: threading.Event, each_round: Callable[[], None] | None = None
    ) -> None:
        """Work until `stop` is set, then once more. Faults are logged, and outlasted."""
        fault, last_round = "", False
        while not last_round:
            last_round = stop.is_set()
            try:
                if each_round:
                    each_round()
                await self.fill()
                while self._archiving and await self.archive_posted():
                    pass
                fault = ""
            except (IntentlyError, OSError, pl.exceptions.PolarsError) as error:
                if str(error) != fault:
                    log.warning("%s Trying again.", error)
                fault = str(error)
            await asyncio.to_thread(stop.wait, _PAUSE_SECONDS)

    async def _claim(self) -> Held:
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
        held, histories = await self._claim(), self._store.histories
        if held.end == self._archive.contents().end:
            return
        with self._archive.reading() as view:
            wrong, missing = difference(view, held.end)
        for some in in_calls(wrong):
            await histories.merge(some, "remove")
        for some in in_calls(missing, histories.largest_cap):
            await histories.merge(some, "add")
        end = view.contents.end
        if await self._store.swap_held(held, replace(held, end=end)) and view.contents.withdrawn:
            with self._archive.editing() as edit:
                edit.contents.withdrawn = [s for s in edit.contents.withdrawn if s.end > end]

    async def archive_posted(self) -> bool:
        """Archive a stretch of the streams, and say whether more may be waiting."""
        held = await self._claim()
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
        visitors = removed.filter(IS_JOIN).select("anonymous_id", "user_id").unique().iter_rows()
        for visitor, time in (posted.visitors | {v: times[user] for v, user in visitors}).items():
            await self._store.histories.erase(visitor, unless_since=time)
        # An erased visitor's events may have moved to a user who stays.
        joins = edit.scan().filter(IS_JOIN, pl.col("anonymous_id").is_in(list(times))).collect()
        moved = joined(pl.concat([removed, joins])).join(removed, on="arrival", how="semi")
        for some in in_calls(moved.remove(pl.col("user_id").is_in(list(times)))):
            await self._store.histories.merge(some, "remove")
