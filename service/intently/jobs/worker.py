"""The worker: the archive's new rows go to Redis, and Redis's posted events go to the archive."""

import asyncio
import logging
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Final, Self

import msgspec
import polars as pl

from intently.contract.errors import InputError, IntentlyError
from intently.contract.events import Event
from intently.contract.log import from_histories, histories, in_order
from intently.contract.settings import Settings
from intently.home.archive import Archive
from intently.store.store import Held, Store

_PAUSE_SECONDS: Final = 0.5
_EVENTS_PER_CALL: Final = 4_000
"""Redis does nothing else during a script, so filling goes in calls of a few milliseconds."""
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
        async with Store.open(url, settings) as store:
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
        """Merge in the rows that Redis lacks."""
        held = await self._claim()
        if held.end == self._archive.contents().end:
            return
        with self._archive.reading() as view:
            rows = view.scan().filter(pl.col("arrival") >= (held.end or 0)).collect()
        newer = pl.int_range(pl.len()).reverse().over("user_id", "type")
        for some in _calls(histories(in_order(rows).filter(newer < self._store.largest_cap))):
            await self._store.merge(some, posted=False)
        await self._store.swap_held(held, msgspec.structs.replace(held, end=view.contents.end))

    async def archive_posted(self) -> bool:
        """Archive a stretch of the streams, and say whether more is waiting."""
        held = await self._claim()
        posted = await self._store.unarchived(_ENTRIES_PER_STREAM)
        if not posted.entries:
            return False
        with self._archive.changing() as change:
            was_filled = held.end == change.contents.end
            change.add_events(from_histories(posted.histories), source=None)
        # After a crash here the entries come again, and the archive knows them by identity.
        await self._store.forget(posted)
        if was_filled:  # These rows came from Redis, so it need not be filled with them.
            await self._store.swap_held(
                held, msgspec.structs.replace(held, end=change.contents.end)
            )
        return any(len(ids) == _ENTRIES_PER_STREAM for ids in posted.entries.values())


def _calls(users: Iterable[tuple[str, list[Event]]]) -> Iterator[dict[str, list[Event]]]:
    some, size = {}, 0
    for user_id, events in users:
        some[user_id], size = events, size + len(events)
        if size >= _EVENTS_PER_CALL:
            yield some
            some, size = {}, 0
    yield some
