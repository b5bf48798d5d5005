"""The engine of the live model, kept current with the home, changes of items and the statistics."""

import asyncio
import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Final

import msgspec

from intently.api.following import Follower
from intently.bundle.bundle import Bundle
from intently.config.settings import Settings
from intently.domain.events import Event, meaning
from intently.domain.items import Change
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.errors import StoreError
from intently.home.layout import Home
from intently.home.manifest import Segment
from intently.home.snapshots import Head
from intently.schemas.lists import ListOptions
from intently.store.store import Store
from intently.util.tasks import repeat

_WATCH_SECONDS: Final = 0.25
_FOLLOW_SECONDS: Final = 0.04
"""An idle process is at most this far behind on item changes, which its next list waits for."""
_STATISTICS_SECONDS: Final = 0.15
_CHUNK_ITEMS: Final = 25
_CHUNK_BYTES: Final = 2**15
"""Indexing so many new items, or so much text, takes about 10 ms on Beauty."""

Posted = Sequence[tuple[int, Change]]
"""Changes, each with the catalogue's version after it."""
Source = tuple[Path, list[Segment]]
"""A bundle's folder, and the item files."""

log = logging.getLogger(__name__)


class Live:
    engine: Engine
    """The first `refresh` sets this."""
    _bundle: Bundle
    _follower: Follower

    def __init__(self, home: Home, store: Store, settings: Settings) -> None:
        self.home, self._store, self._settings = home, store, settings
        self.version = 0
        """The catalogue's version: the time of the newest posted change that the engine has."""
        self._archived_version = 0
        self._source: Source = Path(), []
        self._wanted = self._source
        """The source that the last refresh found, which may have failed to load."""
        self._snapshot: Head | None = None
        """The home's snapshot of the statistics, as it was last seen."""
        self._unarchived: deque[tuple[int, Change]] = deque()
        """The changes that a new engine would lack if it were loaded while Redis is down."""
        self._loading, self._applying, self._posting = (asyncio.Lock() for _ in range(3))

    async def watch(self) -> None:
        """Follow the home and Redis. A model or item file that cannot be loaded is skipped."""

        async def follow() -> None:
            known, version = self.version, (await self._store.histories.read([])).version
            if version < known and self.is_unarchived(known):  # Redis has lost changes.
                await self._reload()
            await self.catch_up(version)

        never = threading.Event()
        await asyncio.gather(
            repeat(self.refresh, never, _WATCH_SECONDS),
            repeat(follow, never, _FOLLOW_SECONDS),
            repeat(lambda: self._follower.catch_up(), never, _STATISTICS_SECONDS),
        )

    async def refresh(self) -> None:
        """Take up a new model, item file or recount of the statistics, even while Redis is down."""
        contents = self.home.archive.adopt()
        self._archived_version = contents.changes_end
        while self._unarchived and not self.is_unarchived(self._unarchived[0][0]):
            self._unarchived.popleft()
        source, snapshot = (
            (self.home.models.live(), contents.item_files),
            self.home.statistics.head(),
        )
        # The old model takes up recounts too, for as long as a new one fails to load.
        is_same, self._wanted = source == self._wanted, source
        if is_same and self._source[0].name and snapshot and snapshot != self._snapshot:
            if not await self._follower.reaches(snapshot):
                await self._reload()
            self._snapshot = snapshot
        if source != self._source:
            await self._reload(source)
            self._snapshot = snapshot

    async def change(self, changes: Sequence[Change]) -> None:
        """Store and apply changes, a chunk at a time. Every process applies what is stored before
        its next list, so resting as long as each chunk took keeps them all within one or two."""
        rest = 0.0
        for chunk in _chunks(changes):
            async with self._posting if len(changes) > 1 else nullcontext():
                await asyncio.sleep(rest)
                started = time.perf_counter()
                # It must follow the item files, even if a clock has been set back since.
                latest = max([self.version, *(feed.end for feed in self._source[1])])
                await self.catch_up(await self._store.changes.append(chunk, latest))
                rest = min(time.perf_counter() - started, _FOLLOW_SECONDS)

    async def _reload(self, source: Source | None = None) -> None:
        """Verify, load and warm off the request path. By default, the same source again."""
        async with self._loading:
            if source == self._source:
                return
            source = source or self._source
            if source[0] != self._source[0]:
                bundle = await asyncio.to_thread(Bundle.read, source[0])
            else:
                bundle = self._bundle
            posted: Posted = list(self._unarchived)
            with suppress(StoreError):  # Redis first: what it has let go of by then is archived.
                posted = (await self._store.changes.after(self._archived_version)).changes
            gc.collect()
            engine, follower, version = await asyncio.to_thread(
                self._load, source[0], bundle, posted
            )
            await follower.catch_up()
            with suppress(StoreError):  # Else the next list would wait for what came meanwhile.
                later, follows = await self._store.changes.after(version)
                if later and follows == version:
                    await _apply(engine, later)
                    posted, version = [*posted, *later], later[-1][0]
            self.engine, self.version, self._unarchived = engine, version, deque(posted)
            self._source, self._bundle, self._follower = source, bundle, follower
            # A full collection over the catalogue and the libraries would stall requests, so they
            # are set aside. An engine has no cycles, and is freed without one.
            gc.freeze()
            gc.set_threshold(20_000)  # A batch makes more short-lived objects than the usual 700.
            log.info("Serving model %s.", self.engine.version)

    async def catch_up(self, version: int) -> None:
        if version <= self.version:
            return
        async with self._applying:
            while version > self.version:
                engine, known = self.engine, self.version
                changes, follows = await self._store.changes.after(known)
                # The ones between are only in the archive by now, or Redis has lost some of ours.
                if follows > known or (follows < known and self.is_unarchived(known)):
                    await self._reload()
                    return
                await _apply(engine, changes)
                if engine is self.engine:
                    self.version = changes[-1][0] if changes else version
                    self._unarchived += changes

    def is_unarchived(self, version: int) -> bool:
        return version > self._archived_version

    def _load(self, folder: Path, bundle: Bundle, posted: Posted) -> tuple[Engine, Follower, int]:
        if any(meaning(name).role != old.role for name, old in bundle.manifest.event_types.items()):
            log.warning("Some event types had other roles when this model was trained.")
        with self.home.archive.reading() as view:
            items = view.items(posted)
        head, statistics = self.home.statistics.for_serving(folder, bundle.manifest, view.contents)
        engine = Engine(bundle, items, self._settings.device, statistics)
        for field in list(self.engine.catalogue.columns) if hasattr(self, "engine") else ():
            engine.catalogue.column(field)  # Or the next filter on it would wait.
        engine.vocabulary.text_index.spellings()
        engine.recommend([Request(ListOptions(k=1), [Event(0, bundle.vocabulary.item_ids[0])])])
        version = max(view.contents.changes_end, posted[-1][0] if posted else 0)
        return engine, Follower(self._store.updates, head, statistics), version


async def _apply(engine: Engine, posted: Posted) -> None:
    for chunk in _chunks([change for _, change in posted]):
        engine.catalogue.apply(chunk)
        await asyncio.sleep(0)


def _chunks(changes: Sequence[Change]) -> Iterator[list[Change]]:
    """Split changes, in order, into groups that are quick to apply. A large item goes alone."""
    chunk: list[Change] = []
    size = 0
    for change in changes:
        change_size = len(msgspec.json.encode(change))
        if chunk and (len(chunk) == _CHUNK_ITEMS or size + change_size > _CHUNK_BYTES):
            yield chunk
            chunk, size = [], 0
        chunk.append(change)
        size += change_size
    if chunk:
        yield chunk
