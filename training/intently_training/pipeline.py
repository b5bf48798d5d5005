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
from intently_training.data.counts import Counts
from intently_training.data.items import Catalogue
from intently_training.data.sequences import Sequences
from intently_training.data.splits import (
    FEWEST_USERS,
    Case,
    hold_out,
    is_timed,
    repeat_share,
)
from intently_training.data.training_data import TrainingData
from intently_training.evaluation.benchmark import Evaluation, Trial
from intently_training.evaluation.gate import Gate
from intently_training.evaluation.metrics import (
    Judge,
    Repeats,
    Scores,
    intent_overlap,
    typical_total,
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

_MOST_CASES: Final = 30_000
_MOST_JUDGED: Final = 4_000
_FEWEST_EXAMPLES: Final = 100
_SAMPLES: Final = 200


def train(
    log: pl.DataFrame,
    items: Items | None,
    choices: Choices,
    device: Device = "auto",
    live: Bundle | None = None,
) -> Bundle:
    """The retriever learns without the newest events. The ranker learns from those, as the
    retriever will meet none of its own training data when it serves. Both are scored on a part
    that neither has learnt. Then the retriever learns them too, and the finished model is checked
    on the events that the gate withheld from all of this."""
    with stage("Preparing the data"):
        data = TrainingData.of(log, items, choices.plain.data, live)
        run = _Run(data, items, choices, device)
        gate = Gate(data.gate_cases, run.report_cases, items)
    task, config = run.task, run.config

    with stage(f"Training on {task.model.device.type.upper()}") as watch:
        validation = Validation(task.model, run.tuning)
        curve = fit(task, config.fit, watch, validation, config.fit.patience)

    bundle, scores = run.scored()
    repeats, gains_before = Repeats.of(run.report_cases, Engine(bundle, items)), gate.gains(bundle)
    ranker, weights_before = bundle.ranker, copy.deepcopy(task.state_dict())
    del bundle  # It can take gigabytes.
    run.last_fit()

    with stage("Checking the finished model"):
        bundle = run.finished(ranker)
        gains = gate.gains(bundle)
        if (last_fit := gate.compare(gains, gains_before)).is_worse:
            task.load_state_dict(weights_before)
            bundle = run.finished(ranker)
            gains = gate.gains(bundle)
        verdict = gate.verdict(gains, live) if live else Verdict()

    engine = Engine(bundle)
    report = Report(
        counts=data.counts,
        cases=len(Judge.of(run.report_cases).cases),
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
        offset=typical_total(engine, run.samples),
        event_types=event_types().chosen,
        preset=choices.preset,
        config=config.model_dump(),
        report=report.model_dump(),
    )


def run_benchmark(
    benchmark: Trial, items: Items | None, models: Sequence[Choices], device: Device = "auto"
) -> Evaluation:
    """`intently evaluate`: train each model on the benchmark's training set, and score it."""

    def trained(choices: Choices) -> Bundle:
        print(f"Preset {choices.preset}", file=sys.stderr)
        return train(benchmark.given, items, choices, device)

    return benchmark.compare(items, map(trained, models))


class _Run:
    """The data, settings and retriever of one training run."""

    def __init__(
        self, data: TrainingData, items: Items | None, choices: Choices, device: Device
    ) -> None:
        where = prepare_machine(device, choices.plain.seed)
        self._rng = np.random.default_rng(choices.plain.seed)
        self._items, self._log = items, data.log
        self._given, cases = hold_out(data.log, _MOST_CASES, self._rng)
        _check_enough(data.counts, cases)
        cases = cases[:_MOST_CASES]
        judged = min(len(cases) // 5, _MOST_JUDGED) if len(cases) > 500 else len(cases)
        self.report_cases, self._for_ranker = cases[:judged], cases[judged:]
        self.tuning = Judge.for_tuning(self.report_cases)
        self.samples = [case.events for case in cases[:_SAMPLES]]
        self._repeats = repeat_share(cases[:_MOST_JUDGED])

        searches = choices.plain.model.searches
        catalogue = Catalogue(pl.concat([data.log, data.bursts, data.withheld]), items, searches)
        self._catalogue, vocabulary = catalogue, catalogue.vocabulary
        self._learnt = learnt = Sequences.from_log(pl.concat([data.log, data.bursts]), vocabulary)
        self.searches_unread = (
            searches and SEARCH in vocabulary.types and not learnt.query_rows.size
        )
        self.config = choices.over(
            defaults_for(learnt, len(catalogue), self._repeats, is_timed(data.log))
        )
        given = Sequences.from_log(pl.concat([self._given, data.bursts]), vocabulary)
        self.task = RetrievalTask(self.config, catalogue, given, self._rng).to(where)
        self._tables = RankingTables(self.config, catalogue) if self.config.ranker.enabled else None
        if choices.start:
            self.task.model.start_from(choices.start)

    def bundle(self, log: pl.DataFrame, with_ranking: bool = True) -> Bundle:
        """The retriever as it stands, with counts from `log`, which is what it has learnt."""
        manifest = Manifest(version=new_version(), window=self.config.model.window)
        bundle = export_retriever(
            self.task.model, manifest, self._catalogue.trending(log), self.samples
        )
        if with_ranking and self._tables:
            return replace(bundle, ranking=self._tables(self.task.sequences, log))
        return bundle

    def scored(self) -> tuple[Bundle, dict[str, Scores]]:
        """The model so far, with a ranker if one is worth having, and its default lists' scores."""
        judge = Judge.of(self.report_cases)
        with stage("Scoring on held-out events"):
            bundle = self.bundle(self._given)
            self._given = pl.DataFrame()  # It is nearly a second log.
            unranked = replace(bundle, ranking=None)
            engine = Engine(unranked, self._items)
            scores = {"popularity": judge.popular(engine), "retriever": judge.served(engine)}
            to_beat = scores["retriever"] if judge == self.tuning else self.tuning.served(engine)
            del engine
        if not (ranker := self.fit_ranker(bundle)):
            return unranked, scores
        bundle = replace(bundle, ranker=ranker)
        engine = Engine(bundle, self._items)
        scores["with ranker"] = judge.served(engine)
        ranked = scores["with ranker"] if judge == self.tuning else self.tuning.served(engine)
        is_useless = self.config.ranker.must_help and ranked.ndcg <= to_beat.ndcg
        return unranked if is_useless else bundle, scores

    def last_fit(self) -> None:
        """A short fit that takes in the held-out events."""
        gc.collect()  # Earlier engines hold their bundles in reference cycles.
        with stage("Learning those events too") as watch:
            self.task.go_on_with(self._learnt, self.config.last_fit.negatives)
            fit(self.task, self.config.last_fit.after(self.config.fit), watch)

    def finished(self, ranker: bytes | None) -> Bundle:
        return replace(self.bundle(self._log, with_ranking=ranker is not None), ranker=ranker)

    def fit_ranker(self, bundle: Bundle) -> bytes | None:
        """The ranker's graph, unless it is switched off or has too little to learn from."""
        if not bundle.ranking:
            return None
        with stage("Training the ranker") as watch:
            examples = Examples(
                Engine(bundle, self._items), self._for_ranker, self._repeats < RARE_REPEATS, watch
            )
            if len(examples) < _FEWEST_EXAMPLES:
                if self.config.ranker.must_help:
                    return None
                raise InputError(
                    f"This model's ranker needs {_FEWEST_EXAMPLES} held-out events whose item the "
                    f"retriever finds, and has {len(examples)}. Use a larger log, or the default."
                )
            task = RankingTask(self.config.ranker, examples, self._rng).to(self.task.model.device)
            fit(task, self.config.ranker.fit, watch)
            return export_ranker(task.model, task.sample())


def _check_enough(counts: Counts, cases: Sequence[Case]) -> None:
    if len(cases) < FEWEST_USERS or counts.items < 2:
        raise InputError(
            f"Too little data to train: found {counts.events:,} events, {counts.items:,} items "
            f"and {counts.users:,} users, of whom {len(cases)} have two or more events. "
            f"Training needs 2 items, and {FEWEST_USERS} users with two or more events each."
        )
