"""The whole of training, from a log to a bundle."""

import gc
from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl

from intently.contract.bundle import Bundle, Manifest, Verdict
from intently.contract.errors import InputError
from intently.contract.events import SEARCH
from intently.contract.items import Items
from intently.contract.settings import Device, limits
from intently.engine.engine import Engine
from intently.home.registry import new_version
from intently_training.choices import Choices
from intently_training.data.catalogue import Catalogue
from intently_training.data.sequences import Sequences
from intently_training.data.splits import (
    FEWEST_USERS,
    Split,
    hold_out,
    is_timed,
    repeat_share,
    without_floods,
)
from intently_training.export import export_ranker, export_retriever
from intently_training.fit import fit
from intently_training.gate import Gate
from intently_training.machine import prepare_machine
from intently_training.metrics import Judge, Scores, intent_overlap, typical_total
from intently_training.progress import stage
from intently_training.ranking_tables import RankingTables
from intently_training.ranking_task import Examples, RankingTask
from intently_training.report import Counts, Report
from intently_training.retrieval_task import RetrievalTask
from intently_training.sizing import RARE_REPEATS, defaults_for
from intently_training.validation import Validation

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
    that neither has learnt. Then the retriever learns them too and, once it has been compared with
    a `live` model, the events that were withheld for that."""
    with stage("Preparing the data"):
        counts, log = Counts.of(log, items), without_floods(log)
        gate = Gate(live, log, items) if live else None
        known = gate.given if gate else log
        run = _Run(log, known, items, counts, choices, device)
    task, config, judge = run.task, run.config, run.judge

    with stage(f"Training on {task.model.device.type.upper()}") as watch:
        curve = fit(task, config.fit, watch, Validation(task.model, judge), config.fit.patience)

    scores, ranker = run.scored()
    served, verdict = "with ranker" if ranker else "retriever", Verdict()
    bundle = run.continued(known, run.known, ranker, "Learning those events too")
    if gate:
        with stage("Comparing with the live model"):
            verdict = gate.verdict(bundle, scores[served].model_dump())
        if gate.has_cases:
            everything = Sequences.from_log(log, bundle.vocabulary)
            del bundle  # It can take gigabytes.
            bundle = run.continued(log, everything, ranker, "Learning the newest events")

    engine = Engine(bundle)
    report = Report(
        counts=counts,
        cases=len(judge.cases),
        exclude_seen=judge.exclude_seen,
        scores=scores,
        searches_unread=run.searches_unread,
        served=served,
        intent_overlap=intent_overlap(engine, run.samples),
        curve=curve,
        device=task.model.device.type,
    )
    facts = {
        "verdict": verdict,
        "choices": choices.stored(),
        "offset": typical_total(engine, run.samples),
        "event_types": limits().event_types,
        "preset": choices.preset,
        "config": config.model_dump(),
        "report": report.model_dump(),
    }
    return replace(bundle, manifest=bundle.manifest.model_copy(update=facts))


class _Run:
    """The data, settings and retriever of one training run."""

    def __init__(
        self,
        log: pl.DataFrame,
        known: pl.DataFrame,
        items: Items | None,
        counts: Counts,
        choices: Choices,
        device: Device,
    ) -> None:
        """`known` is the part of the log that the gate does not withhold."""
        where = prepare_machine(device, choices.plain.seed)
        self._rng = np.random.default_rng(choices.plain.seed)
        self._items = items
        self.split = hold_out(known, _MOST_CASES, self._rng)
        _check_enough(counts, self.split)
        cases = self.split.cases[:_MOST_CASES]
        judged = min(len(cases) // 5, _MOST_JUDGED) if len(cases) > 500 else len(cases)
        self.judge, self._for_ranker = Judge.of(cases[:judged]), cases[judged:]
        self.samples = [case.events for case in cases[:_SAMPLES]]
        self._repeats = repeat_share(cases[:_MOST_JUDGED])

        self._catalogue = catalogue = Catalogue(log, items, choices.plain.model.searches)
        self.known = Sequences.from_log(known, catalogue.vocabulary)
        reads_searches = choices.plain.model.searches and SEARCH in catalogue.vocabulary.types
        self.searches_unread = reads_searches and not len(self.known.query_rows)
        self.config = choices.over(
            defaults_for(self.known, len(catalogue), self._repeats, is_timed(known))
        )
        given = Sequences.from_log(self.split.given, catalogue.vocabulary)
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

    def scored(self) -> tuple[dict[str, Scores], bytes | None]:
        """Scores on the held-out events, and the ranker if it is worth having."""
        with stage("Scoring on held-out events"):
            bundle = self.bundle(self.split.given)
            self.split = self.split._replace(given=pl.DataFrame())  # It is nearly a second log.
            alone = Engine(replace(bundle, ranking=None), self._items)
            scores = {
                "popularity": self.judge.popular(alone),
                "retriever": self.judge.served(alone),
            }
            del alone
        if ranker := self.fit_ranker(bundle):
            both = self.judge.served(Engine(replace(bundle, ranker=ranker), self._items))
            scores["with ranker"] = both
            if self.config.ranker.must_help and both.ndcg <= scores["retriever"].ndcg:
                ranker = None
        return scores, ranker

    def continued(
        self, log: pl.DataFrame, sequences: Sequences, ranker: bytes | None, name: str
    ) -> Bundle:
        """After a short fit on more events."""
        gc.collect()  # Earlier engines hold their bundles in reference cycles.
        with stage(name) as watch:
            self.task.go_on_with(sequences, self.config.last_fit.negatives)
            fit(self.task, self.config.last_fit.after(self.config.fit), watch)
            return replace(self.bundle(log, with_ranking=ranker is not None), ranker=ranker)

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


def _check_enough(counts: Counts, split: Split) -> None:
    if len(split.cases) < FEWEST_USERS or counts.items < 2:
        raise InputError(
            f"Too little data to train: found {counts.events:,} events, {counts.items:,} items "
            f"and {counts.users:,} users, of whom {len(split.cases)} have two or more events. "
            f"Training needs 2 items, and {FEWEST_USERS} users with two or more events each."
        )
