"""The gate: a candidate model must not be worse than the live one, on the same cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Verdict
from intently.domain.items import Items
from intently.engine.engine import Engine
from intently.util.arrays import Floats
from intently_training.data.splits import Case
from intently_training.evaluation.metrics import CUTOFF, Judge, case_scores

_TRAINING_NOISE: Final = 0.05
"""A share of NDCG that the interval leaves out: four seeds on the demo's log spanned 3%."""

Gains = list[Floats]
"""A model's NDCG on each case, for each of the gate's kinds of list."""


class Comparison(NamedTuple):
    """The mean NDCG of two models on the same cases."""

    new: float
    old: float
    margin: float
    exclude_seen: bool

    @property
    def is_worse(self) -> bool:
        return self.new < self.old - self.margin

    def __str__(self) -> str:
        lists = "" if self.exclude_seen else " with seen items left in"
        return f"NDCG@{CUTOFF}{lists} {self.new:.4f} against {self.old:.4f} (±{self.margin:.4f})"


class Gate:
    """Compares models by their default lists and, if users often return to an item, also by
    lists with seen items left in."""

    def __init__(
        self, withheld: Sequence[Case], learnt: Sequence[Case], items: Items | None
    ) -> None:
        """The `learnt` cases serve only if nothing could be withheld."""
        cases, self._items, self._is_unseen = withheld or learnt, items, bool(withheld)
        self._judges = [Judge.of(cases)]
        if not (for_tuning := Judge.for_tuning(cases)).exclude_seen:
            self._judges.append(for_tuning)

    def gains(self, bundle: Bundle) -> Gains:
        if not self._is_unseen:  # A ranker's counts of what followed an item hold the answers.
            bundle = replace(bundle, ranking=None, ranker=None)
        engine = Engine(bundle, self._items)
        return [
            case_scores(judge.ranks(judge.served_lists(engine)))["ndcg"] for judge in self._judges
        ]

    def compare(self, new: Gains, old: Gains) -> Comparison:
        """For the first kind of list in which `new` is worse, or else for the default list."""
        comparisons = [
            Comparison(
                float(ours.mean()),
                float(theirs.mean()),
                max(judge.margin(ours - theirs), _TRAINING_NOISE * float(theirs.mean())),
                judge.exclude_seen,
            )
            for judge, ours, theirs in zip(self._judges, new, old, strict=True)
        ]
        return next((found for found in comparisons if found.is_worse), comparisons[0])

    def verdict(self, candidate: Gains, live: Bundle) -> Verdict:
        comparison, version = self.compare(candidate, self.gains(live)), live.manifest.version
        if comparison.is_worse:
            word = "Worse than"
        elif comparison.new > comparison.old + comparison.margin:
            word = "Better than"
        else:
            word = "Level with"
        cases = len(self._judges[0 if comparison.exclude_seen else 1].cases)
        source = (
            "that neither has seen"
            if self._is_unseen
            else "that both have learnt, as too few are new"
        )
        reason = f"{word} {version}: {comparison}, on {cases:,} events {source}."
        return Verdict(passed=not comparison.is_worse, reason=reason, rival=version)
