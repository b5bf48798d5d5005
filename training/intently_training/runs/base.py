"""The stages that both kinds of training run have."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final, NamedTuple

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Manifest
from intently.config.settings import Device
from intently.config.training import Config, FitConfig
from intently.domain.items import Items
from intently.home.registry import new_version
from intently_training.data.cases import Case
from intently_training.data.items import TrainingItems
from intently_training.data.orders import unused_signals
from intently_training.data.replay import Replay
from intently_training.data.sequences import Sequences
from intently_training.data.splits import is_timed
from intently_training.data.training_data import TrainingData
from intently_training.evaluation.gate import CaseNdcgs, Gate
from intently_training.export.graphs import export_retriever
from intently_training.ranker.tables import ranking_of
from intently_training.retriever.task import RetrievalTask
from intently_training.trainer import checkpoint
from intently_training.trainer.choices import Choices
from intently_training.trainer.loop import fit
from intently_training.trainer.machine import prepare_machine
from intently_training.trainer.progress import stage

SAMPLES: Final = 200
"""How many histories check the export and tune the index. Chosen by judgement."""
_RECENT_STEPS: Final = 16
"""The half-life of a bundle's own item counts, in steps from a history's end."""


class Candidate(NamedTuple):
    """A finished model, before the gate's verdict."""

    bundle: Bundle
    ndcgs: CaseNdcgs
    findings: dict[str, Any]
    """The fields of the report that depend on the kind of run."""


class Run:
    """The data and settings of one training run. A subclass sets `config`, `samples` and `gate`."""

    config: Config
    samples: Sequence[Case]
    gate: Gate

    def __init__(
        self,
        data: TrainingData,
        items: Items | None,
        choices: Choices,
        device: Device,
        half_life: int,
    ) -> None:
        self.data, self.items, self.choices, self.half_life = data, items, choices, half_life
        self.device = prepare_machine(device, choices.plain.seed)
        self.rng, self.is_timed = np.random.default_rng(choices.plain.seed), is_timed(data.log)
        self.learnt = pl.concat([data.log, data.bursts])
        """The events that the finished retriever has trained on."""
        self.unused = unused_signals(data.log)
        self._timed_replay: Replay | None = None

    def candidate(self) -> Candidate:
        raise NotImplementedError

    def record(self, cases: Sequence[Case]) -> None:
        """Replay a timed log once, for all the cases that the run will need."""
        if self.is_timed:
            all_cases = [*cases, *self.data.gate_cases]
            self._timed_replay = Replay(self.data.counted, self.items, self.half_life, all_cases)

    def replay(self, past: pl.DataFrame) -> Replay:
        """The statistics for some cases. In a log without times they are those of the `past`, which
        lacks those cases."""
        return self._timed_replay or Replay(past, self.items, self.half_life)

    def training_items(self, log: pl.DataFrame, types: Sequence[str] = ()) -> TrainingItems:
        return TrainingItems(log, self.items, self.choices.plain.model.searches, types)

    def task(self, items: TrainingItems, sequences: Sequences) -> RetrievalTask:
        task = RetrievalTask(self.config, items, sequences, self.rng)
        if self.choices.start:
            task.model.start_from(self.choices.start)
        return task

    def export(self, task: RetrievalTask, items: TrainingItems, sequences: Sequences) -> Bundle:
        """The retriever as it stands, with the tables for a ranker, which it does not have yet."""
        config, counts = self.config, sequences.counts(len(items), _RECENT_STEPS)
        manifest = Manifest(
            version=new_version(), window=config.model.window, half_life=self.half_life
        )
        bundle = export_retriever(
            task.model, manifest, counts, [case.events for case in self.samples]
        )
        ranking = (
            ranking_of(config, items, sequences, self.unused) if config.ranker.enabled else None
        )
        return replace(bundle, ranking=ranking, weights=checkpoint.encode(task))

    def last_fit(
        self,
        bundle: Bundle,
        items: TrainingItems,
        sequences: Sequences,
        config: FitConfig,
        again: Sequences | None = None,
    ) -> Bundle:
        """The bundle with its retriever grown to all `items`, and fine-tuned briefly on
        `sequences`, or on `again`, which stands for them. The ranker stays as it is."""
        gc.collect()  # Earlier engines hold their bundles in reference cycles.
        with stage("Learning the newest events") as on_progress:
            task = self.task(items, again or sequences)
            task.go_on_from(bundle)
            task.draw(self.config.last_fit.negatives or self.config.loss.negatives)
            fit(task.to(self.device), config, on_progress)
            grown = self.export(task, items, sequences)
        ranking = (
            grown.ranking and bundle.ranking and replace(grown.ranking, plan=bundle.ranking.plan)
        )
        grown = replace(grown, ranking=ranking, ranker=bundle.ranker)
        return grown.amended(together=bundle.manifest.together)
