"""Replaying a log, so that each case meets the live statistics as they stood before it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Final

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently.domain.items import Items
from intently.domain.log import TIME, is_item_interest
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.stats.fold import Fold
from intently.stats.statistics import Statistics
from intently.util.arrays import Ints
from intently_training.data.cases import Case

_STEPS: Final = 1_000
_SHORTEST_STEP: Final = 100
"""The statistics move on after each thousandth of the log, and after this many events at least."""

Lists = list[list[str]]
"""A ranked list of item ids for each case."""


class Replay:
    """The updates that the worker would have published. They are recorded once, and applied as a
    server applies them for each model that is trained or scored."""

    def __init__(
        self, log: pl.DataFrame, items: Items | None, half_life: int, cases: Sequence[Case] = ()
    ) -> None:
        """Each of the `cases` will meet only events from before its target's time. Without cases,
        every list meets the whole log, which must then lack the targets."""
        log, self.items = log.filter(is_item_interest()).sort(TIME, "arrival"), items
        times = log.select(TIME).to_series().to_numpy()
        grid = np.append(
            np.iinfo(np.int64).min, times[:: max(len(times) // _STEPS, _SHORTEST_STEP)]
        )
        self._starts = np.unique(grid[grid.searchsorted(_times(cases), "right") - 1])
        """The time at which each step with cases begins."""
        cuts = [*times.searchsorted(self._starts).tolist(), len(times)]
        fold = Fold.of(log[: cuts[0]], half_life, like=log)
        self._updates = [fold.statistics.snapshot()]
        self._updates += [fold.add(log[first:last]) for first, last in pairwise(cuts)]

    def steps(self, bundle: Bundle, cases: Sequence[Case]) -> Iterator[tuple[Engine, list[int]]]:
        """Yield the bundle's engine at each step, with the numbers of that step's cases."""
        statistics = Statistics.of(self._updates[0])
        engine, done = Engine(bundle, self.items, statistics=statistics), 0
        steps = (self._starts.searchsorted(_times(cases), "right") - 1).clip(0)
        for step in np.unique(steps).tolist():
            for update in self._updates[done + 1 : step + 1]:
                statistics.apply(update)
            done = step
            yield engine, np.flatnonzero(steps == step).tolist()

    def lists(
        self, bundle: Bundle, cases: Sequence[Case], request_of: Callable[[Case], Request]
    ) -> Lists:
        """The served list of each case."""
        lists: Lists = [[] for _ in cases]
        for engine, numbers in self.steps(bundle, cases):
            requests = [request_of(cases[n])._replace(wants_reasons=False) for n in numbers]
            for number, result in zip(numbers, engine.recommend(requests), strict=True):
                lists[number] = [item.item_id for item in result.items]
        return lists

    def at_end(self) -> Statistics:
        """The statistics of the whole log."""
        statistics = Statistics.of(self._updates[0])
        for update in self._updates[1:]:
            statistics.apply(update)
        return statistics


def _times(cases: Sequence[Case]) -> Ints:
    return np.array([case.target.time for case in cases], np.int64)
