"""Compare the presets, and rerun each paper's main ablation and its signature study.

    python benchmarks/papers/run.py DATA OUT [--only STUDY...] [--jobs N] [--seeds N]

Each finished run is kept in OUT, so the command can be stopped and started again. It ends by
writing OUT/studies.md and OUT/studies.png.
"""

import argparse
import copy
import hashlib
import json
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import changes
from results import write_results
from studies import NOISE, STUDIES

from intently.config.presets import PRETRAINING
from intently.domain.items import Items
from intently.ingest.events import read_events
from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently_training.data.shop import generate_shop
from intently_training.evaluation.benchmark import Benchmark
from intently_training.pipeline import train
from intently_training.pretrain import pretrain
from intently_training.trainer.choices import Choices

SOURCES = ("beauty", "games")
"""The domains that UniSRec is pre-trained on."""
PRETRAINING_EPOCHS = 4
QUICK_EPOCHS = {"games": 4, "shop": 6}


def name_of(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def read(data, name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if name == "shop" else data / name
        if name == "shop":
            for table, file in zip(generate_shop(), ("events.csv", "items.csv"), strict=True):
                table.write_csv(folder / file)
        events = read_events(next(folder.glob("events.*")), Layout())
        return events.rows, read_items(folder / "items.csv", Layout()).rows


def pretrained(options, settings):
    folder = options.out / name_of(settings)
    if not folder.exists():
        overrides = {"fit.epochs": PRETRAINING_EPOCHS} | options.set | dict(settings)
        choices = Choices("pretraining", PRETRAINING).updated(None, overrides, 0)
        pretrain([options.data / name for name in SOURCES], choices, options.device).write(folder)
    return folder


def measure(options, job):
    run, seed = job
    file = options.out / f"{name_of(run, seed)}.json"
    if not file.exists():
        log, feed = read(options.data, run.data)
        benchmark = Benchmark(log, exclude_seen=run.data != "shop")  # Its visitors return to items.
        if run.change:
            getattr(changes, run.change[0])(benchmark, feed, *run.change[1:])
        start = None if run.pretraining is None else pretrained(options, run.pretraining)
        shorter = (
            {"fit.epochs": QUICK_EPOCHS[run.data]}
            if options.quick and run.data in QUICK_EPOCHS
            else {}
        )
        choices = Choices.of(
            run.preset, None, shorter | options.set | dict(run.settings), seed, start
        )
        items = Items.of_feed(feed_of(feed))
        bundle = train(benchmark.training_set, items, choices, options.device)
        results = {"served": benchmark.served(replay := benchmark.replay(items), bundle)}
        if run.preset == "default":
            results |= benchmark.baselines(replay, bundle)
        if (run.data, run.settings) == (options.main, ()) and run.preset in {"iclrec", "sasrec"}:
            for share in NOISE:
                noisy = copy.copy(benchmark)
                changes.insert_into_histories(noisy, feed, share)
                results[f"noise {share}"] = noisy.served(replay, bundle)
        stored = {name: result.model_dump() for name, result in results.items()}
        file.write_text(json.dumps(stored | {"report": bundle.manifest.report}))
        print(f"{results['served'].ndcg:.4f}  {run}, seed {seed}", flush=True)
    return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds beauty, games and scientific")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--main", default="beauty", help="the dataset of most studies")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once")
    parser.add_argument("--seeds", type=int, default=3, help="on scientific and the shop")
    parser.add_argument("--quick", action="store_true", help=f"cut epochs to {QUICK_EPOCHS}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    options.set = dict(text.split("=", 1) for text in options.set)
    options.out.mkdir(exist_ok=True)

    def seeds(run):
        return range(options.seeds if run.data in {"scientific", "shop"} else 1)

    tables = dict(table for name in options.only for table in STUDIES[name](options.main))
    runs = list(dict.fromkeys(run for table in tables.values() for run in table.values()))
    runs.sort(key=lambda run: len(seeds(run)))  # The slow ones first.
    jobs = [(run, seed) for run in runs for seed in seeds(run)]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(pretrained, options), {run.pretraining for run in runs} - {None}))
        done = dict(zip(jobs, pool.map(partial(measure, options), jobs), strict=True))
    results = {
        title: {label: [done[run, seed] for seed in seeds(run)] for label, run in table.items()}
        for title, table in tables.items()
    }
    write_results(results, options.out)


if __name__ == "__main__":
    main()
