"""Retraining by going on from the live model.

The retriever gets the new items, and one pass in which the users with new events come twice, among
a sample of the others. The ranker stays as it is: it reads live counts, and fine-tuning it on one
day lowered validation NDCG on a news log by 1%. The scores are those of the gate's cases.
"""

import math
from typing import Final

import polars as pl

from intently.bundle.bundle import Bundle
from intently.config.settings import Device
from intently.config.training import Config, FitConfig
from intently.domain.items import Items
from intently.engine.features import FEATURES
from intently_training.data.sequences import Sequences
from intently_training.data.training_data import TrainingData
from intently_training.data.usable import is_interest
from intently_training.evaluation.gate import Gate
from intently_training.evaluation.metrics import Evaluator, Repeats
from intently_training.runs.base import SAMPLES, Candidate, Run
from intently_training.trainer.choices import Choices
from intently_training.trainer.progress import stage

# Round values, chosen by judgement.
_FEWEST_UPDATES, _SMALLEST_BATCH = 64, 64
_REHEARSED: Final = 4
"""One in this many of the users without new events is trained on again, so that none is forgotten.
They are others each time."""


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
        self.samples = data.gate_cases[:SAMPLES]
        self.record(())
        self._replay = self.replay(data.log)
        self.gate = Gate(data.gate_cases, (), self._replay)
        self._items = self.training_items(
            pl.concat([self.learnt, data.withheld]), live.vocabulary.types
        )

    @property
    def fits(self) -> bool:
        """Whether the items still have the features that the live model reads, and the log has
        gained nothing that its ranker cannot read, such as contexts."""
        if self.config.model.fusion != "none":  # Attribute values are numbered anew in each run.
            return False
        ranking = self._live.ranking
        if ranking and not FEATURES.keys() - self.unused <= set(ranking.plan.features):
            return False
        return not (ranking and ranking.text.size) or (
            self._items.content is not None
            and self._items.groups.shape[1] == ranking.groups.shape[1]
        )

    def candidate(self) -> Candidate:
        vocabulary, mark = self._items.vocabulary, self._live.manifest.archive_mark
        sequences = Sequences.from_log(self.learnt, vocabulary)
        user_id, is_new = pl.col("user_id"), pl.col("arrival") >= mark
        is_active = user_id.is_in(user_id.filter(is_new, is_interest()).implode())
        is_rehearsed = user_id.hash(mark) % _REHEARSED == 0
        active = Sequences.from_log(self.learnt.filter(is_active), vocabulary)
        others = Sequences.from_log(self.learnt.filter(~is_active, is_rehearsed), vocabulary)
        again = active + active + others
        bundle = self.last_fit(self._live, self._items, sequences, self._brief(again), again)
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

    def _brief(self, sequences: Sequences) -> FitConfig:
        """The settings of one pass; or on few events, of enough updates to learn a new item."""
        config, transitions = self.config.last_fit.after(self.config.fit), sequences.transitions
        batch_size = min(max(transitions // _FEWEST_UPDATES, _SMALLEST_BATCH), config.batch_size)
        epochs = math.ceil(_FEWEST_UPDATES * batch_size / max(transitions, batch_size))
        return config.model_copy(update={"epochs": epochs, "batch_size": batch_size})
