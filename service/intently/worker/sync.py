"""The archive's new rows go to Redis, and what was posted to Redis goes to the archive."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

import polars as pl
from msgspec.structs import replace

from intently.config.settings import Settings
from intently.domain.events import Event
from intently.domain.log import from_histories
from intently.errors import DeniedError, InputError, StoreError
from intently.home.archive import Archive
from intently.home.edit import Edit
from intently.home.layout import Home
from intently.store import keys
from intently.store.store import Store, Watermark
from intently.store.streams import ENTRIES_PER_READ, Stretch
from intently.worker.backfill import misjoined_visitors, rebuild

log = logging.getLogger(__name__)


class Sync:
    """Both directions are safe to repeat, so any number may run, and any may be killed."""

    def __init__(self, home: Home, store: Store) -> None:
        self._archive, self._results, self.store = home.archive, home.results, store

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, settings: Settings) -> AsyncIterator[Self]:
        """Connect, and unless Redis is down, make sure that it and this archive belong together."""
        home = Home(settings.home)
        async with Store.open(url, settings, home.archive.contents().secret) as store:
            try:
                await (sync := cls(home, store)).claim()
            except DeniedError:
                raise
            except StoreError as outage:
                log.warning("%s Starting without it.", outage)
            yield sync

    async def settle(self) -> None:
        """Fill Redis, and archive all that it had acknowledged when this began."""
        await self.fill()
        if self._archive.contents().withdrawn and (end := (await self.claim()).end):
            with self._archive.editing() as edit:
                edit.contents.withdrawn = [s for s in edit.contents.withdrawn if s.end > end]
        changed_bytes = await self.store.changes.waiting_bytes()
        for _ in range(1 + await self.store.streams.backlog() // ENTRIES_PER_READ):
            if not await self.archive_posted():
                break
        if archived := self._archive.contents().changes_end:
            await self.store.changes.forget(archived, changed_bytes)

    async def claim(self) -> Watermark:
        """What Redis holds of this archive: nothing, if it is new, has lost any part, or is of an
        earlier format version."""
        while True:
            if held := await self.store.watermark():
                check_home(held, self._archive)
                if held.format == keys.FORMAT and await self.store.renew_canaries():
                    return held
            await self.store.start_afresh(held, self._archive.contents().id)

    async def fill(self) -> None:
        """Bring Redis up to date with imports, and with imports taken back."""
        if (await self.claim()).end == self._archive.adopt().end:
            return
        with self._archive.reading() as view:
            held = await self.claim()  # The worker may have been about to record its round.
            if held.end == view.contents.end:
                return
            if held.end is None:
                await self.store.erasures.add(view.tombstones().iter_rows())
            await rebuild(
                self.store, view, None if held.end is None else view.ids_since(held.end), {}
            )
            await self.store.swap_watermark(held, replace(held, end=view.contents.end))

    async def archive_posted(self) -> bool:
        """Archive a stretch of the streams, and say whether more may be waiting."""
        held, stretch = await self.claim(), await self.store.streams.read({})
        changes = (await self.store.changes.after(self._archive.contents().changes_end)).changes
        if not stretch.end and not changes:
            return False
        with self._archive.editing() as edit:
            was_filled = held.end == edit.contents.end
            await self._apply(edit, stretch)
            edit.add_changes(changes)
            self._archive.commit(edit.contents)
            # After a crash here the entries come again, and the archive knows them by identity.
            await self.store.streams.forget(stretch.end)
            if was_filled:  # These rows came from Redis, so it need not be filled with them.
                await self.store.swap_watermark(held, replace(held, end=edit.contents.end))
        return stretch.is_cut_short

    async def _apply(self, edit: Edit, stretch: Stretch) -> None:
        """Redis is mended before the commit, after which nothing says who the erased were."""
        stale = await self._add(edit, stretch.histories)
        if stretch.erasures:
            stale += await self._erase(edit, stretch.erasures)
            stale += await self._add(edit, stretch.afterwards)
        if stale:
            await rebuild(self.store, edit, pl.Series(stale), stretch.end)

    async def _add(self, edit: Edit, posted: list[tuple[str, list[Event]]]) -> list[str]:
        """Returns the ids whose histories in Redis may differ from the archive's."""
        events = from_histories(posted)
        added = edit.add_events(events)
        dropped = events.join(added, "arrival", "anti")  # Redis no longer knew them.
        return [*dropped["user_id"], *await misjoined_visitors(self.store, edit, events)]

    async def _erase(self, edit: Edit, erasures: Mapping[str, int]) -> list[str]:
        """Returns the ids whose histories have changed."""
        done = dict(edit.erased(pl.Series(list(erasures))).iter_rows())
        times = {user: time for user, time in erasures.items() if time > done.get(user, 0)}
        erasure = edit.erase(times)
        self._results.erase(times)
        await self.store.erasures.add(erasure.tombstones.items(), erasure.visitors)
        return erasure.changed_ids


def check_home(held: Watermark, archive: Archive) -> None:
    """Refuse a Redis that another home filled, be it one that this home was copied from."""
    contents, home = archive.contents(), archive.folder.parent
    if held.archive != contents.id:
        cause = f"This Redis holds the histories of another home than {home} (a backup is another)."
    elif (held.end or 0) > contents.end:
        cause = f"This Redis holds the histories of another home, of which {home} is an older copy."
    else:
        return
    raise InputError(
        f"{cause} Use that home, or another Redis database (redis://HOST/1). To restore a backup, "
        "stop all that uses this Redis, and empty it; the private one is the home's folder `redis`."
    )
