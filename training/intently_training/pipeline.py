"""The whole of training, from a log to a bundle that the gate has judged."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Verdict
from intently.config.settings import Device
from intently.domain.events import event_types
from intently.domain.items import Items
from intently.engine.engine import Engine
from intently_training.data.replay import Replay
from intently_training.data.training_data import TrainingData
from intently_training.evaluation.benchmark import Benchmark, Evaluation
from intently_training.evaluation.gate import CaseNdcgs
from intently_training.evaluation.metrics import intent_overlap, score_offset
from intently_training.evaluation.report import Report
from intently_training.runs.base import Run
from intently_training.runs.continued import ContinuedRun
from intently_training.runs.fresh import FreshRun
from intently_training.trainer.choices import Choices
from intently_training.trainer.progress import stage


def train(
    log: pl.DataFrame,
    items: Items | None,
    choices: Choices,
    device: Device = "auto",
    live: Bundle | None = None,
    *,
    may_go_on: bool = False,
    is_unvetted: pl.Expr | None = None,
) -> Bundle:
    """Train a two-stage model, and compare it with the `live` one on events withheld from both.

    With `may_go_on`, it goes on from the live model if it can. `is_unvetted` picks the imported
    rows that are not in the live statistics yet.
    """
    with stage("Preparing the data"):
        data = TrainingData.of(log, items, choices.plain.data, live)
        run = _run(data, items, choices, device, live if may_go_on else None)
    bundle, ndcgs, findings = run.candidate()
    verdict = _verdict(run, ndcgs, live, is_unvetted) if live else Verdict()

    statistics = run.replay(data.counted).at_end()
    is_counted = np.bincount(data.counted["arrival"]) > 0
    bundle = replace(
        bundle, statistics=statistics.snapshot().encode(), counted=np.packbits(is_counted).tobytes()
    )
    engine, samples = Engine(bundle, statistics=statistics), [case.events for case in run.samples]
    report = Report(
        counts=data.counts,
        has_orders=bool(data.log["line"].count()),
        served="with ranker" if bundle.ranker else "retriever",
        intent_overlap=intent_overlap(engine, samples),
        device=run.device.type,
        **findings,
    )
    return bundle.amended(
        verdict=verdict,
        withheld=data.withheld["arrival"].to_list(),
        choices=choices.stored(),
        offset=score_offset(engine, samples),
        event_types=event_types().chosen,
        preset=choices.preset,
        config=run.config.model_dump(),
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


def _run(
    data: TrainingData, items: Items | None, choices: Choices, device: Device, start: Bundle | None
) -> Run:
    """Without the gate's cases, a continued run would have nothing to be scored on."""
    if (
        start
        and data.gate_cases
        and (run := ContinuedRun(data, items, choices, device, start)).fits
    ):
        return run
    return FreshRun(data, items, choices, device)


def _verdict(run: Run, ndcgs: CaseNdcgs, live: Bundle, is_unvetted: pl.Expr | None) -> Verdict:
    data, as_served = run.data, None
    with stage("Comparing it with the live model"):
        if is_unvetted is not None:
            log, cases = (data.counted, data.gate_cases) if run.is_timed else (data.log, [])
            as_served = Replay(log.remove(is_unvetted), run.items, run.half_life, cases)
        return run.gate.verdict(ndcgs, live, as_served)
