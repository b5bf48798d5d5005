"""`intently evaluate`: train on the past, and score served lists on what came next."""

from collections.abc import Iterable
from typing import Final, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from intently.bundle.bundle import Bundle
from intently.domain.history import History
from intently.domain.items import Items
from intently.domain.log import is_item_interest
from intently.errors import InputError
from intently.schemas.jobs import Accuracy
from intently.stats.clock import half_life_of
from intently_training.data.replay import Lists, Replay
from intently_training.data.splits import is_timed, leave_last_out, leave_latest_out
from intently_training.data.usable import usable
from intently_training.evaluation.baselines import follower_lists, item_knn_lists
from intently_training.evaluation.metrics import (
    CUTOFF,
    Evaluator,
    Repeats,
)
from intently_training.evaluation.tables import protocol, repeats_table, score_table, table

SplitName = Literal["leave-one-out", "temporal"]

# Round values, chosen by judgement.
_TEST_SHARE: Final = 0.1
_MOST_CASES: Final = 50_000
_ENOUGH_CASES: Final = 100
_SLICES: Final = {"history length": (1, 5, 10, 50), "item popularity": (0, 1, 5, 20, 100)}
"""Each slice's lowest value: a user's earlier events, and the target's events in training."""


class Slice(BaseModel):
    """The scores of the cases in one range of history length or item popularity."""

    by: str
    range: str
    cases: int
    hit_rate: float
    ndcg: float


class Result(Accuracy):
    """One model's scores, overall and by slice."""

    slices: list[Slice]


class Evaluation(BaseModel):
    """What `intently evaluate` prints: the results of each preset and baseline."""

    split: SplitName
    cutoff: int = CUTOFF
    cases: int
    repeats_left_out: int
    exclude_seen: bool
    results: dict[str, Result]
    repeats: dict[str, Repeats] = {}
    """Each preset's scores with repeat targets included. Empty if repeats are rare."""

    def __str__(self) -> str:
        lines = [f"Split: {self.split}. {self.cases:,} cases, {protocol(self.exclude_seen)}."]
        if self.cases < _ENOUGH_CASES:
            lines.append("That is too few to tell one model from another.")
        if self.repeats_left_out:
            lines.append(f"Left out: {self.repeats_left_out:,} returns to an item already seen.")
        lines += ["", score_table(self.results)]
        if self.repeats:
            lines += ["", repeats_table(self.repeats)]
        for by in _SLICES:
            slices = {
                n: [s for s in result.slices if s.by == by] for n, result in self.results.items()
            }
            header = [f"{s.range} ({s.cases:,})" for s in slices["popularity"]]
            rows = [
                [name, *(f"{s.ndcg:.4f}" for s in result_slices)]
                for name, result_slices in slices.items()
            ]
            lines += ["", f"NDCG@{CUTOFF} by {by} (cases):", table(["", *header], rows)]
        return "\n".join(lines)


class Benchmark:
    """One train/test split of a log, on which any number of models can be scored."""

    def __init__(
        self,
        log: pl.DataFrame,
        split: SplitName | None = None,
        event_type: str | None = None,
        exclude_seen: bool = True,
    ) -> None:
        """The split is the same whatever seed the models have."""
        self.split: SplitName = split or ("temporal" if is_timed(log) else "leave-one-out")
        log, rng = usable(log), np.random.default_rng(0)
        if self.split == "leave-one-out":
            training_set, cases = leave_last_out(log, rng)
            # The second last item is input only. For some users it is also the first.
            training_set, earlier = leave_last_out(training_set, rng)
            emptied = {case.user_id for case in cases} - {case.user_id for case in earlier}
            training_set = training_set.remove(pl.col("user_id").is_in(list(emptied)))
        elif is_timed(log):
            training_set, cases = leave_latest_out(log, rng, _TEST_SHARE)
        else:
            raise InputError("A temporal split needs timestamps. Use --split leave-one-out.")
        event_type = event_type and event_type.lower()
        cases = [case for case in cases if event_type in {None, case.target.type}][:_MOST_CASES]
        self.training_set, self.evaluator = training_set, Evaluator.of(cases, exclude_seen)
        self._log, self._all_cases = log, cases
        if not self.evaluator.cases:
            raise InputError(
                f"The {self.split} split leaves no {event_type or 'event'} to predict. It needs "
                "users with two or more events; check --type too."
            )

    def compare(self, items: Items | None, bundles: Iterable[Bundle]) -> Evaluation:
        """Score bundles that were trained on this benchmark's training set, and the baselines."""
        results, repeats, replay = {}, {}, self.replay(items)
        for bundle in bundles:
            results[bundle.manifest.preset] = self.served(replay, bundle)
            if repeat_scores := Repeats.of(self._all_cases, replay, bundle):
                repeats[bundle.manifest.preset] = repeat_scores
        return Evaluation(
            split=self.split,
            cases=len(self.evaluator.cases),
            repeats_left_out=len(self._all_cases) - len(self.evaluator.cases),
            exclude_seen=self.evaluator.exclude_seen,
            results=results | self.baselines(replay, bundle),
            repeats=repeats,
        )

    def replay(self, items: Items | None) -> Replay:
        """The statistics for the cases: as they stood before each, or those of the training set."""
        half_life = half_life_of(self.training_set)
        if self.split == "temporal":
            return Replay(self._log, items, half_life, self._all_cases)
        return Replay(self.training_set, items, half_life)

    def served(self, replay: Replay, bundle: Bundle) -> Result:
        """Score the lists that the serving engine makes from a bundle."""
        return self._result(self.evaluator.served_lists(replay, bundle), bundle)

    def baselines(self, replay: Replay, bundle: Bundle) -> dict[str, Result]:
        """Score item-kNN and popularity at training, and on a temporal split also trending and
        followers as they were at each case. The bundle supplies only the items."""
        evaluator, frozen = (
            self.evaluator,
            Replay(self.training_set, replay.items, half_life_of(self.training_set)),
        )
        lists = {
            "item-knn": item_knn_lists(self.training_set, bundle.vocabulary, evaluator),
            "popularity": evaluator.popular_lists(frozen, bundle),
        }
        if self.split == "temporal":
            lists["live trending"] = trending = evaluator.popular_lists(replay, bundle)
            lists["live followers"] = follower_lists(replay, bundle, evaluator, trending)
        return {
            name: self._result(baseline_lists, bundle) for name, baseline_lists in lists.items()
        }

    def _result(self, lists: Lists, bundle: Bundle) -> Result:
        cases, scores = self.evaluator.cases, self.evaluator.case_scores(lists)
        counts = dict(
            self.training_set.filter(is_item_interest()).group_by("item_id").len().iter_rows()
        )
        values = {
            "history length": [len(History.of(case.events).interests) for case in cases],
            "item popularity": [counts.get(case.item_ids[0], 0) for case in cases],
        }
        slices = []
        for by, lows in _SLICES.items():
            groups = np.digitize(values[by], lows) - 1
            for group in np.unique(groups):
                is_in, low, higher = groups == group, lows[group], lows[group + 1 :]
                label = f"{low}+" if not higher else f"{low}-{higher[0] - 1}".removeprefix("0-")
                hit_rate, ndcg = (scores[name][is_in].mean() for name in ("hit_rate", "ndcg"))
                slices.append(
                    Slice(by=by, range=label, cases=is_in.sum(), hit_rate=hit_rate, ndcg=ndcg)
                )
        return Result(
            **dict(self.evaluator.scores(lists, bundle.vocabulary.offered)), slices=slices
        )
