"""The engine of the live model, kept current with the home and with posted changes of items."""

import asyncio
import gc
import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from intently.contract.bundle import Bundle
from intently.contract.events import Event
from intently.contract.items import Change
from intently.contract.settings import Settings
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently.home.contents import Segment
from intently.home.layout import Home
from intently.jobs.repeating import repeat
from intently.store.store import Store

_WATCH_SECONDS: Final = 0.25
_CHANGES_AT_ONCE: Final = 500
"""Between these, health checks and posts get their turn."""

Source = tuple[Path, list[Segment]]
"""A bundle's folder, and the item files."""

log = logging.getLogger(__name__)


class Live:
    engine: Engine
    """There from the first `refresh`."""
    _bundle: Bundle

    def __init__(self, home: Home, store: Store, settings: Settings) -> None:
        self.home, self._store, self._settings = home, store, settings
        self.version = 0
        """Of the catalogue: the time of the newest posted change that the engine has."""
        self._archived_version = 0
        self._source: Source = Path(), []
        self._loading, self._applying = asyncio.Lock(), asyncio.Lock()

    async def watch(self) -> None:
        """If a new model or item file cannot be loaded, stay with the last."""

        async def look() -> None:
            await self.refresh()
            known, version = self.version, (await self._store.histories.read([])).version
            if version < known and self.is_unarchived(known):  # Which has lost it.
                await self._reload(self._source, anyway=True)
            await self.catch_up(version)

        await repeat(look, threading.Event(), _WATCH_SECONDS)

    async def refresh(self) -> None:
        """Take up a new live model or item file."""
        contents = self.home.archive.contents()
        self._archived_version = contents.changes_end
        source = self.home.models.live(), contents.feeds
        if source != self._source:
            await self._reload(source)

    async def _reload(self, source: Source, anyway: bool = False) -> None:
        """Verify, load and warm off the request path."""
        async with self._loading:
            if source == self._source and not anyway:
                return
            if source[0] != self._source[0]:
                bundle = await asyncio.to_thread(Bundle.read, source[0])
            else:
                bundle = self._bundle
            # Redis first: whatever it has let go of by then is in the archive.
            posted = (await self._store.changes.after(0)).changes
            is_first = not hasattr(self, "engine")
            self.engine, self.version = await asyncio.to_thread(self._load, bundle, posted)
            self._source, self._bundle = source, bundle
            # A full collection over the catalogue and the libraries would stall requests, so they
            # are set aside, once the last engine's cycles are freed.
            if not is_first:
                gc.unfreeze()
                gc.collect()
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
                    await self._reload(self._source, anyway=True)
                    return
                for first in range(0, len(changes), _CHANGES_AT_ONCE):
                    engine.stock.apply([c for _, c in changes[first : first + _CHANGES_AT_ONCE]])
                    await asyncio.sleep(0)
                if engine is self.engine:
                    self.version = changes[-1][0] if changes else version

    def is_unarchived(self, version: int) -> bool:
        return version > self._archived_version

    def _load(self, bundle: Bundle, posted: Sequence[tuple[int, Change]]) -> tuple[Engine, int]:
        if bundle.manifest.event_types != self._settings.event_types:
            log.warning("INTENTLY_EVENT_TYPES was different when this model was trained.")
        with self.home.archive.reading() as view:
            items = view.items(posted)
        engine = Engine(bundle, items, self._settings.device)
        for field in list(self.engine.stock.columns) if hasattr(self, "engine") else ():
            engine.stock.column(field)  # Or the next filter would hold up every request.
        engine.recommend([Ask([Event(0, bundle.vocabulary.item_ids[0])])])
        return engine, max(view.contents.changes_end, posted[-1][0] if posted else 0)
