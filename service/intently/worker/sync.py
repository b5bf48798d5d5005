"""Two-way sync: backfill Redis from the archive, and archive what was posted to Redis."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

import polars as pl
from msgspec.structs import replace

from intently.config.settings import Settings
from intently.domain.events import Event
from intently.domain.log import from_histories
from intently.errors import DeniedError, ForeignRedisError, InputError, StoreError
from intently.home.archive import Archive
from intently.home.edit import Edit
from intently.home.layout import Home
from intently.home.manifest import ArchiveManifest
from intently.store import keys
from intently.store.store import Store, Watermark
from intently.store.streams import ENTRIES_PER_READ, Stretch
from intently.worker.backfill import misjoined_visitors, rebuild

log = logging.getLogger(__name__)


class Sync:
    """Keeps Redis and the archive in step. Both directions are idempotent, so any number of workers
    may run, and any may be killed."""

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
        """Backfill Redis, and archive everything that it had acknowledged when this began."""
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
        """Return Redis's watermark: how much of this archive it holds. The watermark is reset first
        if Redis is new, has lost data, or has an earlier format version."""
        while True:
            if watermark := await self.store.watermark():
                check_home(watermark, self._archive)
                if watermark.format == keys.FORMAT and await self.store.renew_canaries():
                    return watermark
            await self.store.start_afresh(watermark, self._archive.contents().id)

    async def fill(self) -> None:
        """Backfill Redis with the imports, and the undone imports, since its watermark. New event
        types rebuild every history, since roles decide which events the caps keep."""
        if (watermark := await self.claim()) == _caught_up(watermark, self._archive.adopt()):
            return
        with self._archive.reading() as view:
            watermark = await self.claim()  # The worker may have just advanced it.
            if (caught_up := _caught_up(watermark, view.contents)) == watermark:
                return
            ids = None
            if watermark.end is None:
                await self.store.erasures.add(view.tombstones().iter_rows())
            elif watermark.event_types == caught_up.event_types:
                ids = view.ids_since(watermark.end)
            await rebuild(self.store, view, ids, {})
            await self.store.swap_watermark(watermark, caught_up)

    async def archive_posted(self) -> bool:
        """Archive one batch from the streams, and return whether more may be waiting."""
        watermark, batch = await self.claim(), await self.store.streams.read({})
        changes = (await self.store.changes.after(self._archive.contents().changes_end)).changes
        if not batch.end and not changes:
            return False
        with self._archive.editing() as edit:
            was_backfilled = watermark.end == edit.contents.end
            await self._apply(edit, batch)
            edit.add_changes(changes)
            self._archive.commit(edit.contents)
            # After a crash here the entries come again, and the archive deduplicates them.
            await self.store.streams.forget(batch.end)
            if was_backfilled:  # These rows came from Redis, so they need no backfill.
                await self.store.swap_watermark(
                    watermark, replace(watermark, end=edit.contents.end)
                )
        return batch.is_cut_short

    async def _apply(self, edit: Edit, batch: Stretch) -> None:
        """Apply a batch to the archive, and rebuild the stale histories in Redis. That comes before
        the commit, after which nothing says who the erased users were."""
        stale = await self._add(edit, batch.histories)
        if batch.erasures:
            stale += await self._erase(edit, batch.erasures)
            stale += await self._add(edit, batch.afterwards)
        if stale:
            await rebuild(self.store, edit, pl.Series(stale), batch.end)

    async def _add(self, edit: Edit, posted: list[tuple[str, list[Event]]]) -> list[str]:
        """Archive events, and return the ids whose histories in Redis may differ from the
        archive's."""
        events = from_histories(posted)
        added = edit.add_events(events)
        dropped = events.join(added, "arrival", "anti")  # Duplicates that Redis missed.
        return [*dropped["user_id"], *await misjoined_visitors(self.store, edit, events)]

    async def _erase(self, edit: Edit, erasures: Mapping[str, int]) -> list[str]:
        """Erase users from the archive and job results, and return the ids of changed histories."""
        done = dict(edit.erased(pl.Series(list(erasures))).iter_rows())
        times = {user: time for user, time in erasures.items() if time > done.get(user, 0)}
        erasure = edit.erase(times)
        self._results.erase(times)
        await self.store.erasures.add(erasure.tombstones.items(), erasure.visitors)
        return erasure.changed_ids


def _caught_up(watermark: Watermark, contents: ArchiveManifest) -> Watermark:
    return replace(watermark, end=contents.end, event_types=contents.event_types.model_dump_json())


def check_home(watermark: Watermark, archive: Archive) -> None:
    """Refuse a Redis that was backfilled from another home, even the one this was copied from."""
    contents, home = archive.contents(), archive.folder.parent
    remedy = (
        "Use that home, or another Redis database (redis://HOST/1). To restore a backup, stop all "
        "that uses this Redis, and empty it; the private one is the home's folder `redis`."
    )
    cause = "This Redis holds the histories of another home"
    if watermark.archive != contents.id:
        raise ForeignRedisError(f"{cause} than {home} (a backup is another). {remedy}")
    if (watermark.end or 0) > contents.end:
        raise InputError(f"{cause}, of which {home} is an older copy. {remedy}")
