"""The whole of training, from a log to a bundle."""

import copy
import gc
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Manifest, Verdict
from intently.config.settings import Device
from intently.domain.events import SEARCH, event_types
from intently.domain.items import Items
from intently.engine.engine import Engine
from intently.errors import InputError
from intently.home.registry import new_version
from intently.schemas.jobs import Accuracy
from intently_training.data.counts import Counts
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Sequences
from intently_training.data.splits import (
    FEWEST_USERS,
    Case,
    hold_out,
    is_timed,
    repeat_share,
)
from intently_training.data.training_data import TrainingData
from intently_training.evaluation.benchmark import Benchmark, Evaluation
from intently_training.evaluation.gate import Gate
from intently_training.evaluation.metrics import (
    Evaluator,
    Repeats,
    intent_overlap,
    score_offset,
)
from intently_training.evaluation.report import Report
from intently_training.evaluation.validation import Validation
from intently_training.export.graphs import export_ranker, export_retriever
from intently_training.ranker.tables import RankingTables
from intently_training.ranker.task import Examples, RankingTask
from intently_training.retriever.task import RetrievalTask
from intently_training.trainer.choices import Choices
from intently_training.trainer.defaults import RARE_REPEATS, defaults_for
from intently_training.trainer.loop import fit
from intently_training.trainer.machine import prepare_machine
from intently_training.trainer.progress import stage

# Round values, chosen by judgement.
_MOST_CASES: Final = 30_000
"""The most events held out from the retriever, for the ranker's training and for validation."""
_MOST_VALIDATION_CASES: Final = 4_000
_FEWEST_EXAMPLES: Final = 100
"""With fewer training examples than this, no ranker is trained."""
_SAMPLES: Final = 200
"""How many histories check the export and tune the index."""


def train(
    log: pl.DataFrame,
    items: Items | None,
    choices: Choices,
    device: Device = "auto",
    live: Bundle | None = None,
) -> Bundle:
    """Train a two-stage model, and compare it with the `live` one.

    The retriever trains without the newest events. The ranker trains on those, because in serving
    it also meets events that the retriever has not seen. Both are scored on a validation set that
    neither has trained on. The retriever is then fine-tuned on all of these, and the finished model
    is tested on the events that were withheld for the gate.
    """
    with stage("Preparing the data"):
        data = TrainingData.of(log, items, choices.plain.data, live)
        run = _Run(data, items, choices, device)
        gate = Gate(data.gate_cases, run.validation_cases, items)
    task, config = run.task, run.config

    with stage(f"Training on {task.model.device.type.upper()}") as on_progress:
        validation = Validation(task.model, run.tuning)
        curve = fit(task, config.fit, on_progress, validation, config.fit.patience)

    bundle, scores = run.scored()
    repeats = Repeats.of(run.validation_cases, Engine(bundle, items))
    ndcgs_before = gate.case_ndcgs(bundle)
    ranker, weights_before = bundle.ranker, copy.deepcopy(task.state_dict())
    del bundle  # It can take gigabytes.
    run.last_fit()

    with stage("Checking the finished model"):
        bundle = run.finished(ranker)
        ndcgs = gate.case_ndcgs(bundle)
        if (last_fit := gate.compare(ndcgs, ndcgs_before)).is_worse:
            task.load_state_dict(weights_before)
            bundle = run.finished(ranker)
            ndcgs = gate.case_ndcgs(bundle)
        verdict = gate.verdict(ndcgs, live) if live else Verdict()

    engine = Engine(bundle)
    report = Report(
        counts=data.counts,
        cases=len(Evaluator.of(run.validation_cases).cases),
        scores=scores,
        repeats=repeats,
        searches_unread=run.searches_unread,
        served="with ranker" if ranker else "retriever",
        intent_overlap=intent_overlap(engine, run.samples),
        curve=curve,
        device=task.model.device.type,
        last_fit_undone=str(last_fit) if last_fit.is_worse else "",
    )
    return bundle.amended(
        verdict=verdict,
        withheld=data.withheld["arrival"].to_list(),
        choices=choices.stored(),
        offset=score_offset(engine, run.samples),
        event_types=event_types().chosen,
        preset=choices.preset,
        config=config.model_dump(),
        report=report.model_dump(),
    )


def run_benchmark(
    benchmark: Benchmark, items: Items | None, models: Sequence[Choices], device: Device = "auto"
) -> Evaluation:
    """`intently evaluate`: train each model on the benchmark's training set, and score it."""

    def trained(choices: Choices) -> Bundle:
        print(f"Preset {choices.preset}", file=sys.stderr)
        return train(benchmark.training_set, items, choices, device)

    return benchmark.compare(items, map(trained, models))


class _Run:
    """The data, settings and retriever of one training run."""

    def __init__(
        self, data: TrainingData, items: Items | None, choices: Choices, device: Device
    ) -> None:
        torch_device = prepare_machine(device, choices.plain.seed)
        self._rng = np.random.default_rng(choices.plain.seed)
        self._items, self._log = items, pl.concat([data.log, data.spike_sample])
        self._training_set, cases = hold_out(data.log, _MOST_CASES, self._rng)
        _check_enough(data.counts, cases)
        cases = cases[:_MOST_CASES]
        validation_count = (
            min(len(cases) // 5, _MOST_VALIDATION_CASES) if len(cases) > 500 else len(cases)
        )
        self.validation_cases, self._ranker_cases = (
            cases[:validation_count],
            cases[validation_count:],
        )
        self.tuning = Evaluator.for_tuning(self.validation_cases)
        self.samples = [case.events for case in cases[:_SAMPLES]]
        self._repeat_share = repeat_share(cases[:_MOST_VALIDATION_CASES])

        searches = choices.plain.model.searches
        training_items = TrainingItems(
            pl.concat([data.log, data.bursts, data.withheld]), items, searches
        )
        self._training_items, vocabulary = training_items, training_items.vocabulary
        self._all_sequences = all_sequences = Sequences.from_log(
            pl.concat([data.log, data.bursts]), vocabulary
        )
        self.searches_unread = (
            searches and SEARCH in vocabulary.types and not all_sequences.query_rows.size
        )
        self.config = choices.over(
            defaults_for(all_sequences, len(training_items), self._repeat_share, is_timed(data.log))
        )
        training_sequences = Sequences.from_log(
            pl.concat([self._training_set, data.bursts]), vocabulary
        )
        self.task = RetrievalTask(self.config, training_items, training_sequences, self._rng).to(
            torch_device
        )
        self._tables = (
            RankingTables(self.config, training_items) if self.config.ranker.enabled else None
        )
        if choices.start:
            self.task.model.start_from(choices.start)

    def bundle(self, log: pl.DataFrame, with_ranking: bool = True) -> Bundle:
        """Export the retriever as it stands, with counts from `log`, which it has trained on."""
        manifest = Manifest(version=new_version(), window=self.config.model.window)
        bundle = export_retriever(
            self.task.model, manifest, self._training_items.trending(log), self.samples
        )
        if with_ranking and self._tables:
            return replace(bundle, ranking=self._tables(self.task.sequences, log))
        return bundle

    def scored(self) -> tuple[Bundle, dict[str, Accuracy]]:
        """Train the ranker and validate both stages. Returns the bundle, with the ranker if it
        helps, and the scores."""
        evaluator = Evaluator.of(self.validation_cases)
        with stage("Scoring on held-out events"):
            bundle = self.bundle(self._training_set)
            self._training_set = pl.DataFrame()  # It is nearly a second log.
            unranked = replace(bundle, ranking=None)
            engine = Engine(unranked, self._items)
            scores = {
                "popularity": evaluator.popular(engine),
                "retriever": evaluator.served(engine),
            }
            to_beat = (
                scores["retriever"] if evaluator == self.tuning else self.tuning.served(engine)
            )
            del engine
        if not (ranker := self.fit_ranker(bundle)):
            return unranked, scores
        bundle = replace(bundle, ranker=ranker)
        engine = Engine(bundle, self._items)
        scores["with ranker"] = evaluator.served(engine)
        ranked = scores["with ranker"] if evaluator == self.tuning else self.tuning.served(engine)
        is_useless = self.config.ranker.must_help and ranked.ndcg <= to_beat.ndcg
        return unranked if is_useless else bundle, scores

    def last_fit(self) -> None:
        """Fine-tune the retriever briefly on all events, including the held-out ones."""
        gc.collect()  # Earlier engines hold their bundles in reference cycles.
        with stage("Learning those events too") as on_progress:
            self.task.continue_with(self._all_sequences, self.config.last_fit.negatives)
            fit(self.task, self.config.last_fit.after(self.config.fit), on_progress)

    def finished(self, ranker: bytes | None) -> Bundle:
        """The final bundle: the retriever, the ranker's graph, and counts from the whole log."""
        return replace(self.bundle(self._log, with_ranking=ranker is not None), ranker=ranker)

    def fit_ranker(self, bundle: Bundle) -> bytes | None:
        """Train the ranker and return its ONNX graph; None if it is off or has too few examples."""
        if not bundle.ranking:
            return None
        with stage("Training the ranker") as on_progress:
            examples = Examples(
                Engine(bundle, self._items),
                self._ranker_cases,
                self._repeat_share < RARE_REPEATS,
                on_progress,
            )
            if len(examples) < _FEWEST_EXAMPLES:
                if self.config.ranker.must_help:
                    return None
                raise InputError(
                    f"This model's ranker needs {_FEWEST_EXAMPLES} held-out events whose item the "
                    f"retriever finds, and has {len(examples)}. Use a larger log, or the default."
                )
            task = RankingTask(self.config.ranker, examples, self._rng).to(self.task.model.device)
            fit(task, self.config.ranker.fit, on_progress)
            return export_ranker(task.model, task.sample())


def _check_enough(counts: Counts, cases: Sequence[Case]) -> None:
    if len(cases) < FEWEST_USERS or counts.items < 2:
        raise InputError(
            f"Too little data to train: found {counts.events:,} events, {counts.items:,} items "
            f"and {counts.users:,} users, of whom {len(cases)} have two or more events. "
            f"Training needs 2 items, and {FEWEST_USERS} users with two or more events each."
        )
