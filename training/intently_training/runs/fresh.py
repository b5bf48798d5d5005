"""Training afresh.

The retriever trains without the newest events, and without the items that only those have. The
ranker trains on a replay of those, because in serving it also meets events and items that the
retriever has not. Both are scored on a validation set that neither has trained on. The retriever is
then fine-tuned on everything.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently.config.settings import Device
from intently.domain.events import SEARCH
from intently.domain.items import Items
from intently.errors import InputError
from intently.schemas.jobs import Accuracy
from intently.stats.clock import half_life_of
from intently_training.data.cases import Case, repeat_share
from intently_training.data.counts import Counts
from intently_training.data.sequences import Sequences
from intently_training.data.splits import FEWEST_USERS, hold_out
from intently_training.data.training_data import TrainingData
from intently_training.evaluation.gate import Gate
from intently_training.evaluation.metrics import Evaluator, Repeats
from intently_training.evaluation.validation import Validation
from intently_training.export.graphs import export_ranker
from intently_training.ranker.examples import Examples
from intently_training.ranker.task import RankingTask
from intently_training.ranker.together import fit_together
from intently_training.runs.base import SAMPLES, Candidate, Run
from intently_training.trainer.choices import Choices
from intently_training.trainer.defaults import RARE_REPEATS, defaults_for
from intently_training.trainer.loop import fit
from intently_training.trainer.progress import stage

# Round values, chosen by judgement.
_MOST_VALIDATION_CASES: Final = 4_000
_FEWEST_EXAMPLES: Final = 100
"""With fewer training examples than this, no ranker is trained."""


class FreshRun(Run):
    def __init__(
        self, data: TrainingData, items: Items | None, choices: Choices, device: Device
    ) -> None:
        super().__init__(data, items, choices, device, half_life_of(data.log))
        training_set, cases = hold_out(data.log, wanted := choices.plain.ranker.cases, self.rng)
        _check_enough(data.counts, cases := cases[:wanted])
        count = min(len(cases) // 5, _MOST_VALIDATION_CASES) if len(cases) > 500 else len(cases)
        self._validation_cases, self._ranker_cases = cases[:count], cases[count:]
        self._tuning, self.samples = Evaluator.for_tuning(cases[:count]), cases[:SAMPLES]
        self._repeat_share = repeat_share(cases[:_MOST_VALIDATION_CASES])
        self.record(cases)
        self._replay = self.replay(training_set)
        self.gate = Gate(data.gate_cases, self._validation_cases, self.replay(data.log))

        self._training_set = pl.concat([training_set, data.bursts])
        self._all_items = self._items = self.training_items(pl.concat([self.learnt, data.withheld]))
        vocabulary, met = self._all_items.vocabulary, set(self._training_set["item_id"].unique())
        if not (items and items.has_feed) and not met.issuperset(vocabulary.item_ids):
            self._items = self.training_items(self._training_set, vocabulary.types)
        self._sequences = Sequences.from_log(self.learnt, vocabulary)
        turnover = float(np.mean([case.item_ids[0] not in met for case in cases]))
        defaults = defaults_for(
            self._sequences,
            len(self._all_items),
            self._repeat_share,
            turnover if self.is_timed else None,
        )
        self.config = choices.over(defaults)

    def candidate(self) -> Candidate:
        retriever, curve = self._fit_retriever()
        bundle, scores = self._with_ranker(retriever)
        del retriever  # It can take gigabytes.
        cases = [*self._ranker_cases, *self._validation_cases]
        bundle = bundle.amended(together=fit_together(self._replay, bundle, cases))
        repeats = Repeats.of(self._validation_cases, self._replay, bundle)
        last_fit = self.config.last_fit.after(self.config.fit)
        finished = self.last_fit(bundle, self._all_items, self._sequences, last_fit)
        with stage("Checking the finished model"):
            before, after = self.gate.case_ndcgs(bundle), self.gate.case_ndcgs(finished)
        undone = comparison if (comparison := self.gate.compare(after, before)).is_worse else ""
        vocabulary = self._all_items.vocabulary
        has_searches = vocabulary.reads_searches and SEARCH in vocabulary.types
        findings = {
            "cases": len(Evaluator.of(self._validation_cases).cases),
            "scores": scores,
            "repeats": repeats,
            "searches_unread": has_searches and not self._sequences.query_rows.size,
            "curve": curve,
            "last_fit_undone": str(undone),
        }
        return (
            Candidate(bundle, before, findings) if undone else Candidate(finished, after, findings)
        )

    def _fit_retriever(self) -> tuple[Bundle, list[float]]:
        """Returns the retriever's bundle, and its validation score after each epoch."""
        config = self.config.fit
        with stage(f"Training on {self.device.type.upper()}") as on_progress:
            sequences = Sequences.from_log(self._training_set, self._items.vocabulary)
            task = self.task(self._items, sequences)
            task.start_from_log(self._training_set)
            self._training_set = pl.DataFrame()  # It is nearly a second log.
            validation = Validation(task.to(self.device).model, self._tuning)
            curve = fit(task, config, on_progress, validation, config.patience)
            return self.export(task, self._items, sequences), curve

    def _with_ranker(self, retriever: Bundle) -> tuple[Bundle, dict[str, Accuracy]]:
        """Train the ranker and validate both stages. Returns the bundle, with the ranker if it
        helps, and the scores."""
        evaluator, replay = Evaluator.of(self._validation_cases), self._replay

        def scored(bundle: Bundle) -> tuple[Accuracy, float]:
            """The scores to report, and the NDCG to choose by."""
            scores = evaluator.served(replay, bundle)
            return scores, (
                scores if evaluator == self._tuning else self._tuning.served(replay, bundle)
            ).ndcg

        unranked = replace(retriever, ranking=None)
        with stage("Scoring on held-out events"):
            scores = {"popularity": evaluator.popular(replay, unranked)}
            scores["retriever"], to_beat = scored(unranked)
        if not retriever.ranking or not (ranked := self._ranked(retriever)):
            return unranked, scores
        scores["with ranker"], ndcg = scored(ranked)
        return unranked if self.config.ranker.must_help and ndcg <= to_beat else ranked, scores

    def _ranked(self, retriever: Bundle) -> Bundle | None:
        """The bundle with a ranker. None if there are too few examples to train one."""
        config, exclude_seen = self.config.ranker, self._repeat_share < RARE_REPEATS
        with stage("Training the ranker") as on_progress:
            examples = Examples(
                config, self._replay, retriever, self._ranker_cases, exclude_seen, on_progress
            )
            if len(examples) >= _FEWEST_EXAMPLES:
                task = RankingTask(config, examples, self.rng)
                fit(task.to(self.device), config.fit, on_progress)
                return replace(retriever, ranker=export_ranker(task.model, examples.sample()))
        if config.must_help:
            return None
        raise InputError(
            f"This model's ranker needs {_FEWEST_EXAMPLES} held-out events whose item the "
            f"retriever finds, and has {len(examples)}. Use a larger log, or the default."
        )


def _check_enough(counts: Counts, cases: Sequence[Case]) -> None:
    if len(cases) < FEWEST_USERS or counts.items < 2:
        raise InputError(
            f"Too little data to train: found {counts.events:,} events, {counts.items:,} items "
            f"and {counts.users:,} users, of whom {len(cases)} have two or more events. "
            f"Training needs 2 items, and {FEWEST_USERS} users with two or more events each."
        )
