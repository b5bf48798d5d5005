"""Ranking metrics (HR, NDCG, MRR) on held-out cases, for lists that the serving engine makes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Final, Self

import numpy as np

from intently.bundle.bundle import Bundle
from intently.domain.events import Event
from intently.domain.history import History
from intently.engine.engine import Engine
from intently.engine.request import PERSONAL, Request
from intently.schemas.jobs import Accuracy, RepeatAccuracy
from intently.schemas.lists import ListOptions
from intently.util.arrays import Floats, best_first
from intently_training.data.cases import Case, repeat_share
from intently_training.data.replay import Lists, Replay
from intently_training.trainer.defaults import RARE_REPEATS

CUTOFF: Final = 10
"""The k of HR@k, NDCG@k and MRR@k. The papers report 10."""
_MANY_REPEATS: Final = 0.3
"""From this share of repeat targets, models are tuned with seen items left in. Chosen by
judgement."""

_UPCOMING: Final = 5
"""How many of a user's next items the score `upcoming` looks for."""


class Repeats(RepeatAccuracy):
    """Scores on all cases, including repeats: those whose target the user had already seen."""

    @classmethod
    def of(cls, cases: Sequence[Case], replay: Replay, bundle: Bundle) -> Self | None:
        """Score lists with and without seen items. Returns None if repeats are rare."""
        if (share := repeat_share(cases)) < RARE_REPEATS:
            return None
        default, seen_left_in = (
            Evaluator(cases, option).served(replay, bundle) for option in (True, False)
        )
        return cls(
            cases=len(cases),
            share=share,
            default=default,
            seen_left_in=seen_left_in,
            most_had=Evaluator(cases, False).most_had(replay, bundle),
        )


@dataclass(frozen=True)
class Evaluator:
    """Makes lists for a fixed set of test cases, and scores them."""

    cases: Sequence[Case]
    exclude_seen: bool

    @classmethod
    def of(cls, cases: Sequence[Case], exclude_seen: bool = True) -> Self:
        """An evaluator of the cases that a list can hit. With `exclude_seen`, cases whose target
        was already seen are dropped, unless there are no others."""
        reachable = [case for case in cases if not (exclude_seen and case.is_repeat)]
        return cls(reachable or cases, exclude_seen)

    @classmethod
    def for_tuning(cls, cases: Sequence[Case]) -> Self:
        """The evaluator for model selection. It leaves seen items in if users often return to them,
        or in a log of orders ever do, so that the model learns when."""
        is_of_orders = 2 * sum(bool(case.order) for case in cases) > len(cases)
        many = RARE_REPEATS if is_of_orders else _MANY_REPEATS
        return cls.of(cases, repeat_share(cases) < many)

    def served(self, replay: Replay, bundle: Bundle) -> Accuracy:
        return self.scores(self.served_lists(replay, bundle), bundle.vocabulary.offered)

    def popular(self, replay: Replay, bundle: Bundle) -> Accuracy:
        return self.scores(self.popular_lists(replay, bundle), bundle.vocabulary.offered)

    def served_lists(self, replay: Replay, bundle: Bundle) -> Lists:
        options = ListOptions.model_construct(k=CUTOFF, exclude_seen=self.exclude_seen)
        return replay.lists(bundle, self.cases, lambda case: case.request(options))

    def popular_lists(self, replay: Replay, bundle: Bundle) -> Lists:
        """The popularity baseline: the engine's lists for an empty history."""
        options = ListOptions.model_construct(k=CUTOFF)

        def request_of(case: Case) -> Request:
            return Request(options.model_copy(update={"exclude": self.excluded_items(case)}))

        return replay.lists(bundle, self.cases, request_of)

    def excluded_items(self, case: Case) -> list[str]:
        """The item ids that a case's list must exclude."""
        return History.of(case.events).items_of(self.exclude_seen)

    def most_had(self, replay: Replay, bundle: Bundle) -> Accuracy:
        """A baseline: the user's own items by count, the newer first, and then trending ones."""
        lists = []
        for case, popular in zip(self.cases, self.popular_lists(replay, bundle), strict=True):
            counts = Counter(event.item_id for event in reversed(History.of(case.events).interests))
            most_had = (item_id for item_id, _ in counts.most_common(CUTOFF + 1) if item_id)
            lists.append(list(dict.fromkeys([*most_had, *popular]))[:CUTOFF])
        return self.scores(lists, bundle.vocabulary.offered)

    def case_scores(self, lists: Lists) -> dict[str, Floats]:
        """Each case's value of each metric. With `exclude_seen`, an order is its new items."""
        hits, sizes = np.zeros((len(lists), CUTOFF)), np.ones(len(lists), np.intp)
        for number, (case, ranked) in enumerate(zip(self.cases, lists, strict=True)):
            wanted = (case.order and self.exclude_seen and case.new_item_ids) or case.item_ids
            hits[number, : len(ranked)] = [item_id in wanted for item_id in ranked]
            sizes[number] = len(wanted)
        ranks = np.arange(1, CUTOFF + 1)
        gains = 1 / np.log2(1 + ranks)
        return {
            "hit_rate": hits.sum(axis=1) / sizes,
            "ndcg": hits @ gains / gains.cumsum().take(sizes - 1, mode="clip"),
            "mrr": (hits / ranks).max(axis=1),
        }

    def margin(self, values: Floats) -> float:
        """Half the 95% confidence interval of the mean of per-case `values`, with standard errors
        clustered by user."""
        users = np.unique([case.user_id for case in self.cases], return_inverse=True)[1]
        return float(
            1.96 * np.linalg.norm(np.bincount(users, values - values.mean())) / len(values)
        )

    def scores(self, lists: Lists, offered: int) -> Accuracy:
        values = self.case_scores(lists)
        values["upcoming"] = np.array(
            list(map(self._upcoming_recall, self.cases, lists, strict=True))
        )
        return Accuracy(
            **{name: float(per_case.mean()) for name, per_case in values.items()},
            margins={name: self.margin(per_case) for name, per_case in values.items()},
            coverage=min(len({item_id for ranked in lists for item_id in ranked}) / offered, 1),
        )

    def _upcoming_recall(self, case: Case, ranked: list[str]) -> float:
        """The share of the user's next items that is in the list, of those that it could have."""
        item_ids = case.upcoming(_UPCOMING)
        reachable = set(item_ids).difference(self.excluded_items(case) if item_ids[1:] else ())
        return len(reachable.intersection(ranked)) / max(len(reachable), 1)


def intent_overlap(engine: Engine, samples: Sequence[Sequence[Event]]) -> float | None:
    """The share of an intent's top ten that another's has too, for histories with at least as
    many steps as there are intents. None if there is only one intent, or no such history."""
    vectors, shares = engine.model.vectors.embeddings.trained[: engine.vocabulary.offered], []
    for events in samples[: max(20, 10**7 // len(vectors))]:
        if steps := engine.vocabulary.steps(events):
            (intents,), _ = engine.model.encode([steps])
            if len(steps) >= len(intents):
                tops = [set(best_first(logits, CUTOFF).tolist()) for logits in intents @ vectors.T]
                shares += [len(one & other) / len(one) for one, other in permutations(tops, 2)]
    return float(np.mean(shares)) if shares else None


def score_offset(engine: Engine, samples: Sequence[Sequence[Event]]) -> float:
    """The median over histories of the log of their top 50 items' summed odds. The manifest stores
    it as the offset that calibrates scores."""
    options = ListOptions.model_construct(k=50)
    results = engine.recommend([Request(options, events) for events in samples])
    scores = (
        np.array([item.score for item in result.items])
        for result in results
        if result.items and result.strategy == PERSONAL
    )
    return float(np.median([np.log((p / (1 - p)).sum()) for p in scores] or 0))
