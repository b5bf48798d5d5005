"""Scoring a bundle on held-out cases, through the engine that serves it."""

from collections.abc import Sequence
from typing import Final, Self

import numpy as np
from pydantic import BaseModel

from intently.contract.arrays import Floats
from intently.contract.events import Event
from intently.engine.engine import Ask, Engine
from intently_training.data.splits import Case

CUTOFF: Final = 10
_MANY_REPEATS: Final = 0.2

Lists = list[list[str]]


class Scores(BaseModel, frozen=True):
    hit_rate: float
    ndcg: float
    coverage: float
    """The share of offered items that are in at least one list."""

    @classmethod
    def of(cls, lists: Lists, cases: Sequence[Case], offered: int) -> Self:
        found = ranks(lists, cases)
        return cls(
            hit_rate=float(np.isfinite(found).mean()),
            ndcg=float(gains(found).mean()),
            coverage=len({item_id for own in lists for item_id in own}) / offered,
        )


def ranks(lists: Lists, cases: Sequence[Case]) -> Floats:
    """Each target's place in its list, from 1; infinite for a miss."""
    targets = (case.target.item_id for case in cases)
    pairs = zip(lists, targets, strict=True)
    return np.array([own.index(target) + 1 if target in own else np.inf for own, target in pairs])


def gains(found: Floats) -> Floats:
    """Each case's NDCG, from its rank."""
    return 1 / np.log2(1 + found)


def has_many_repeats(cases: Sequence[Case]) -> bool:
    """Whether users return to items so often that lists should be scored with seen items in."""
    return bool(np.mean([case.is_repeat for case in cases]) > _MANY_REPEATS)


def served_lists(engine: Engine, cases: Sequence[Case], exclude_seen: bool) -> Lists:
    return _lists(engine, [Ask(case.events, CUTOFF, (), exclude_seen) for case in cases])


def popular_lists(engine: Engine, cases: Sequence[Case], exclude_seen: bool) -> Lists:
    """The baseline: the engine's own fallback, less what each user has seen."""
    return _lists(engine, [Ask((), CUTOFF, _seen(c.events) if exclude_seen else ()) for c in cases])


def _seen(events: Sequence[Event]) -> list[str]:
    return [event.item_id for event in events if event.is_interest]


def _lists(engine: Engine, asks: Sequence[Ask]) -> Lists:
    return [[pick.item_id for pick in answer.picks] for answer in engine.recommend(asks)]
