"""Counting a home's archive into live statistics.

Posted events count at once. Imported ones count once the live model has been trained on them, and
so has passed the gate. What that training left out, such as a crawler, is left out here too.
"""

import math
import secrets
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from intently.bundle.bundle import read_blob
from intently.bundle.manifest import verify
from intently.domain.events import event_types
from intently.domain.log import by_person
from intently.home.layout import Home
from intently.home.manifest import ArchiveManifest
from intently.home.snapshots import Basis, Head, bundled_head
from intently.home.view import View
from intently.stats.clock import USUAL_HALF_LIFE
from intently.stats.fold import Fold
from intently.stats.recent import REMEMBERED
from intently.stats.statistics import Statistics, Update


class Tally:
    """The statistics of a home's live model, counted up to some row of the archive."""

    def __init__(self, home: Home, afresh: bool = False) -> None:
        """Count up to the archive's end. That goes on from the home's snapshot or the bundle's, if
        one still holds and `afresh` is False."""
        self._archive, self._folder = home.archive, home.models.live()
        self._model, self._fold = verify(self._folder), None
        self._counted = np.unpackbits(
            np.frombuffer(read_blob(self._folder, self._model, "counted"), np.uint8)
        )
        if not afresh and (start := self._start(home)):
            self.head, self.statistics = start
            if self.advance():  # Servers may have had these rows in other updates.
                self.head = replace(self.head, lineage=secrets.token_hex(8))
            return
        with home.archive.reading() as view:
            log = self._rows(view, 0)
        self._fold = Fold.of(by_person(log), self._model.half_life or USUAL_HALF_LIFE)
        self.statistics = self._fold.statistics
        self.head = Head(secrets.token_hex(8), view.contents.end, self._basis(view.contents))

    def is_outdated(self, live: Path, contents: ArchiveManifest) -> bool:
        return live != self._folder or self._basis(contents) != self.head.basis

    def advance(self, most_linked: float = math.inf) -> Update | None:
        """Count the rows that the archive has gained. Returns None if there are none."""
        if self._archive.contents().end == (start := self.head.end):
            return None
        with self._archive.reading() as view:
            log = self._rows(view, start if self._fold else start - REMEMBERED)
        is_new = pl.col("arrival") >= start
        self._fold = self._fold or Fold(self.statistics, log.remove(is_new))
        self.head = replace(self.head, end=view.contents.end)
        return self._fold.add(log.filter(is_new), most_linked)

    def _start(self, home: Home) -> tuple[Head, Statistics] | None:
        contents = home.archive.adopt()

        def holds(head: Head | None) -> bool:
            return bool(head and head.basis == self._basis(contents) and head.end <= contents.end)

        if holds(home.statistics.head()) and (stored := home.statistics.read()):
            return stored
        snapshot = read_blob(self._folder, self._model, "statistics")
        head = bundled_head(self._model)
        return (head, Statistics.decode(snapshot)) if snapshot and holds(head) else None

    def _basis(self, contents: ArchiveManifest) -> Basis:
        return Basis.of(self._model, contents.removals, event_types().chosen)

    def _rows(self, view: View, first: int) -> pl.DataFrame:
        """The rows that count, from arrival number `first` on."""
        mark = self._model.archive_mark
        segments = [
            s for s in view.contents.segments if first < s.end <= (mark if s.imported else s.end)
        ]
        log = view.scan(segments).filter(pl.col("arrival") >= first).collect()
        if first >= mark or not len(self._counted):
            return log
        arrivals = log["arrival"].to_numpy()
        was_counted = (self._counted.take(arrivals, mode="clip") > 0) & (
            arrivals < len(self._counted)
        )
        return log.filter(was_counted | (arrivals >= mark))
