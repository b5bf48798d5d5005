"""Retraining by going on from the live model.

Its retriever has not met the events since it was trained, so its ranker first learns from a replay
of those. The retriever then gets the new items, and one pass over the log in which the users
with new events come twice. The scores are those of the gate's cases, on which neither has trained.
"""

from typing import Final

import polars as pl

from intently.bundle.bundle import Bundle
from intently.config.settings import Device
from intently.config.training import Config
from intently.domain.items import Items
from intently_training.data.sequences import Sequences
from intently_training.data.splits import leave_newest_out
from intently_training.data.training_data import TrainingData
from intently_training.data.usable import is_interest
from intently_training.evaluation.gate import Gate
from intently_training.evaluation.metrics import Evaluator, Repeats
from intently_training.ranker.examples import Examples
from intently_training.runs.base import SAMPLES, Candidate, Run
from intently_training.trainer.choices import Choices
from intently_training.trainer.progress import stage

# Round values, chosen by judgement.
_MOST_CASES: Final = 10_000
_FEWEST_EXAMPLES: Final = 500
"""With fewer examples than this, the ranker stays as it is."""
_RANKER_RATE_SHARE: Final = 0.1


class ContinuedRun(Run):
    def __init__(
        self,
        data: TrainingData,
        items: Items | None,
        choices: Choices,
        device: Device,
        live: Bundle,
    ) -> None:
        assert live.manifest.half_life
        super().__init__(data, items, choices, device, live.manifest.half_life)
        self.config, self._live = Config.model_validate(live.manifest.config), live
        self._is_new = is_new = pl.col("arrival") >= live.manifest.archive_mark
        self._past, self._cases = leave_newest_out(data.log, self.rng, is_new, _MOST_CASES)
        self.samples = data.gate_cases[:SAMPLES]
        self.record(self._cases)
        self._replay = self.replay(data.log)
        self.gate = Gate(data.gate_cases, (), self._replay)
        self._items = self.training_items(
            pl.concat([self.learnt, data.withheld]), live.vocabulary.types
        )

    @property
    def fits(self) -> bool:
        """Whether the items still have the features that the live model reads."""
        if self.config.model.fusion != "none":  # Attribute values are numbered anew in each run.
            return False
        ranking = self._live.ranking
        return not (ranking and ranking.text.size) or (
            self._items.content is not None
            and self._items.groups.shape[1] == ranking.groups.shape[1]
        )

    def candidate(self) -> Candidate:
        bundle, vocabulary = self._with_newer_ranker(), self._items.vocabulary
        sequences = Sequences.from_log(self.learnt, vocabulary)
        active = pl.col("user_id").is_in(
            pl.col("user_id").filter(self._is_new, is_interest()).implode()
        )
        again = sequences + Sequences.from_log(self.learnt.filter(active), vocabulary)
        config = self.config.last_fit.after(self.config.fit).model_copy(update={"epochs": 1})
        bundle = self.last_fit(bundle, self._items, sequences, config, again)
        with stage("Checking the finished model"):
            cases, replay = self.data.gate_cases, self._replay
            evaluator = Evaluator.of(cases)
            served = "with ranker" if bundle.ranker else "retriever"
            findings = {
                "cases": len(evaluator.cases),
                "scores": {
                    "popularity": evaluator.popular(replay, bundle),
                    served: evaluator.served(replay, bundle),
                },
                "repeats": Repeats.of(cases, replay, bundle),
                "went_on_from": self._live.manifest.version,
            }
            return Candidate(bundle, self.gate.case_ndcgs(bundle), findings)

    def _with_newer_ranker(self) -> Bundle:
        live, config = self._live, self.config.ranker
        if not live.ranker or len(self._cases) < _FEWEST_EXAMPLES:
            return live
        with stage("Training the ranker") as on_progress:
            replay, exclude_seen = self.replay(self._past), self.config.loss.spare_seen
            examples = Examples(config, replay, live, self._cases, exclude_seen, on_progress)
            if len(examples) < _FEWEST_EXAMPLES:
                return live
            brief = {"epochs": 2, "learning_rate": config.fit.learning_rate * _RANKER_RATE_SHARE}
            return self.fit_ranker(live, examples, config.fit.model_copy(update=brief), on_progress)
