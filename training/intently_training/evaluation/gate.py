"""The gate: a candidate model goes live only if it is no worse than the incumbent on the same
cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Verdict
from intently.util.arrays import Floats
from intently_training.data.cases import Case
from intently_training.data.replay import Replay
from intently_training.evaluation.metrics import CUTOFF, Evaluator

_TRAINING_NOISE: Final = 0.05
"""The least margin, as a share of NDCG. It allows for training noise, which the confidence interval
leaves out: four seeds on the demo's log spanned 3%."""

CaseNdcgs = list[Floats]
"""A model's NDCG on each case: one array for default lists, and one for lists with seen items left
in if the gate scores those too."""


class Comparison(NamedTuple):
    """The mean NDCG of two models on the same cases, and the margin within which they are level."""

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
        self, withheld: Sequence[Case], trained_on: Sequence[Case], replay: Replay
    ) -> None:
        """`withheld` are cases that no model has trained on. Only if there are none does the gate
        use `trained_on`, which the models have trained on."""
        cases, self._replay, self._is_unseen = withheld or trained_on, replay, bool(withheld)
        self._evaluators = [Evaluator.of(cases)]
        if not (for_tuning := Evaluator.for_tuning(cases)).exclude_seen:
            self._evaluators.append(for_tuning)

    def case_ndcgs(self, bundle: Bundle, replay: Replay | None = None) -> CaseNdcgs:
        """Score a bundle on every case, through the serving engine."""
        if not self._is_unseen:  # The ranker's co-occurrence counts would leak the targets.
            bundle = replace(bundle, ranking=None, ranker=None)
        replay = replay or self._replay
        return [
            evaluator.case_scores(evaluator.served_lists(replay, bundle))["ndcg"]
            for evaluator in self._evaluators
        ]

    def compare(self, new: CaseNdcgs, old: CaseNdcgs) -> Comparison:
        """A paired comparison: of the first kind of list in which `new` is worse, or else of the
        default list."""
        comparisons = [
            Comparison(
                float(new_ndcg.mean()),
                float(old_ndcg.mean()),
                max(
                    evaluator.margin(new_ndcg - old_ndcg), _TRAINING_NOISE * float(old_ndcg.mean())
                ),
                evaluator.exclude_seen,
            )
            for evaluator, new_ndcg, old_ndcg in zip(self._evaluators, new, old, strict=True)
        ]
        return next((c for c in comparisons if c.is_worse), comparisons[0])

    def verdict(self, candidate: CaseNdcgs, live: Bundle, as_served: Replay | None) -> Verdict:
        """Whether the candidate passes against the live model, and why.

        `as_served` lacks the imports that wait for this gate. The live model is scored with and
        without them, and the better counts: so an import cannot pass by spoiling the statistics of
        both models, nor a bad model by having newer statistics.
        """
        scores = (self.case_ndcgs(live, replay) for replay in (self._replay, as_served) if replay)
        incumbent = max(scores, key=lambda ndcgs: sum(kind.mean() for kind in ndcgs))
        comparison, version = self.compare(candidate, incumbent), live.manifest.version
        if comparison.is_worse:
            word = "Worse than"
        elif comparison.new > comparison.old + comparison.margin:
            word = "Better than"
        else:
            word = "Level with"
        cases = len(self._evaluators[0 if comparison.exclude_seen else 1].cases)
        source = (
            "that neither has seen"
            if self._is_unseen
            else "that both have learnt, as too few are new"
        )
        reason = f"{word} {version}: {comparison}, on {cases:,} events {source}."
        return Verdict(passed=not comparison.is_worse, reason=reason, rival=version)
