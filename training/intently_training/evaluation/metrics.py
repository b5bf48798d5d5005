"""Scoring lists on held-out cases. A bundle's lists come from the engine that serves it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Final, Self

import numpy as np
from pydantic import BaseModel

from intently.domain.events import Event
from intently.engine.asks import PERSONAL, Ask
from intently.engine.engine import Engine
from intently.engine.rules import seen_items
from intently.util.arrays import Floats, best_first
from intently_training.data.splits import Case, repeat_share
from intently_training.trainer.defaults import RARE_REPEATS

CUTOFF: Final = 10
_MANY_REPEATS: Final = 0.3

Lists = list[list[str]]


class Scores(BaseModel, frozen=True):
    hit_rate: float
    ndcg: float
    mrr: float
    margins: dict[str, float]
    """Half the width of each one's 95% confidence interval, taking users as independent."""
    coverage: float
    """The share of offered items that are in at least one list."""


class Repeats(BaseModel, frozen=True):
    """Both kinds of list, scored on all cases: those that return to a seen item too."""

    cases: int
    share: float
    """Of the cases, those that return to a seen item."""
    default: Scores
    seen_left_in: Scores
    """With `exclude_seen=false`."""

    @classmethod
    def of(cls, cases: Sequence[Case], engine: Engine) -> Self | None:
        """None if repeats are rare."""
        if (share := repeat_share(cases)) < RARE_REPEATS:
            return None
        default, seen_left_in = (Judge(cases, option).served(engine) for option in (True, False))
        return cls(cases=len(cases), share=share, default=default, seen_left_in=seen_left_in)


@dataclass(frozen=True)
class Judge:
    cases: Sequence[Case]
    exclude_seen: bool

    @classmethod
    def of(cls, cases: Sequence[Case], exclude_seen: bool = True) -> Self:
        """By default for the default list, which has no seen items. Repeats, which it cannot hit,
        are then left out, unless there is nothing else."""
        reachable = [case for case in cases if not (exclude_seen and case.is_repeat)]
        return cls(reachable or cases, exclude_seen)

    @classmethod
    def for_tuning(cls, cases: Sequence[Case]) -> Self:
        """With seen items left in if users often return to them, so that the model learns when."""
        return cls.of(cases, repeat_share(cases) < _MANY_REPEATS)

    def served(self, engine: Engine) -> Scores:
        return self.scores(self.served_lists(engine), engine.vocabulary.offered)

    def popular(self, engine: Engine) -> Scores:
        return self.scores(self.popular_lists(engine), engine.vocabulary.offered)

    def served_lists(self, engine: Engine) -> Lists:
        return _lists(engine, [Ask(c.events, CUTOFF, (), self.exclude_seen) for c in self.cases])

    def popular_lists(self, engine: Engine) -> Lists:
        """The engine's own fallback."""
        return _lists(engine, [Ask((), CUTOFF, self.left_out(case)) for case in self.cases])

    def left_out(self, case: Case) -> list[str]:
        return seen_items(Ask(case.events, exclude_seen=self.exclude_seen))

    def ranks(self, lists: Lists) -> Floats:
        """Each target's place in its list, from 1; infinite for a miss."""
        pairs = zip(lists, (case.target.item_id for case in self.cases), strict=True)
        return np.array([own.index(item) + 1 if item in own else np.inf for own, item in pairs])

    def margin(self, values: Floats) -> float:
        """Half the 95% interval of the mean of a value for each case."""
        users = np.unique([case.user_id for case in self.cases], return_inverse=True)[1]
        return float(
            1.96 * np.linalg.norm(np.bincount(users, values - values.mean())) / len(values)
        )

    def scores(self, lists: Lists, offered: int) -> Scores:
        values = case_scores(self.ranks(lists))
        return Scores(
            **{name: float(own.mean()) for name, own in values.items()},
            margins={name: self.margin(own) for name, own in values.items()},
            coverage=len({item_id for own in lists for item_id in own}) / offered,
        )


def case_scores(ranks: Floats) -> dict[str, Floats]:
    """Each case's value of each metric, from its target's rank."""
    return {"hit_rate": np.isfinite(ranks) * 1.0, "ndcg": 1 / np.log2(1 + ranks), "mrr": 1 / ranks}


def intent_overlap(engine: Engine, samples: Sequence[Sequence[Event]]) -> float | None:
    """The share of an intent's top ten that another's has too, for histories with at least as
    many steps as there are intents. None if there is only one intent, or no such history."""
    vectors, shares = engine.stock.vectors.keys.trained[: engine.vocabulary.offered], []
    for events in samples[: max(20, 10**7 // len(vectors))]:
        if steps := engine.vocabulary.steps(events):
            (intents,), _ = engine.encode([steps])
            if len(steps) >= len(intents):
                tops = [set(best_first(own, CUTOFF).tolist()) for own in intents @ vectors.T]
                shares += [len(one & other) / len(one) for one, other in permutations(tops, 2)]
    return float(np.mean(shares)) if shares else None


def typical_total(engine: Engine, samples: Sequence[Sequence[Event]]) -> float:
    """The log of the odds that a list's candidates usually add up to."""
    answers = engine.recommend([Ask(events, 50) for events in samples])
    scores = (
        np.array([pick.score for pick in own.picks])
        for own in answers
        if own.picks and own.strategy == PERSONAL
    )
    return float(np.median([np.log((own / (1 - own)).sum()) for own in scores] or [0]))


def _lists(engine: Engine, asks: Sequence[Ask]) -> Lists:
    answers = engine.recommend([ask._replace(reasons=False) for ask in asks])
    return [[pick.item_id for pick in answer.picks] for answer in answers]
