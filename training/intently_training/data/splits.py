"""Holding events out of a log, to test a model on what it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from intently.contract.events import Event
from intently.contract.history import interests
from intently.contract.log import IS_ITEM_INTEREST, histories, in_order


class Case(NamedTuple):
    """What a user had done, and what they did next."""

    events: Sequence[Event]
    target: Event

    @property
    def is_repeat(self) -> bool:
        return any(e.item_id == self.target.item_id and e.is_interest for e in self.events)


class Split(NamedTuple):
    given: pl.DataFrame
    """The log without the cases' targets or anything that their users did afterwards."""
    cases: list[Case]
    """In random order, so that the first few are a fair sample."""


def leave_last_out(log: pl.DataFrame, most: int, rng: np.random.Generator) -> Split:
    """Hold out the last item of up to `most` users, among those with an earlier one."""
    counts = log.filter(IS_ITEM_INTEREST).group_by("user_id").len().sort("user_id")
    users = counts.filter(pl.col("len") > 1)["user_id"]
    chosen = in_order(log.filter(pl.col("user_id").is_in(_some(users, most, rng).implode())))
    held_out: list[int] = []
    cases, first = [], 0
    for _, events in histories(chosen):
        items = [event for event in interests(events) if event.item_id]
        if len(items) > 1:
            cut = next(n for n in reversed(range(len(events))) if events[n] is items[-1])
            cases.append(Case(events[:cut], items[-1]))
            held_out += range(first + cut, first + len(events))
        first += len(events)
    given = log.join(chosen[held_out], on="arrival", how="anti", maintain_order="left")
    return Split(given, [cases[number] for number in rng.permutation(len(cases))])


def _some(values: pl.Series, most: int, rng: np.random.Generator) -> pl.Series:
    return values.gather(rng.permutation(len(values))[:most])
