"""Time and peak memory of each step, on generated logs of growing size.

    python benchmarks/growth.py WORK [--sizes 1000000:100000 10000000:1000000]

Training makes one pass, and then the last fit's, so that each size does the same work an event.
WORK keeps the homes, which `speed.py` then serves.
"""

import argparse
from pathlib import Path

from generated import generate
from traffic import INTENTLY, memory_of, redis_server, serving, timed


def row(step, seconds, memory, _=None):
    print(f"| {step} | {seconds:,.1f} s | {memory:.2f} GiB |", flush=True)


def grown(work, events, items):
    """A trained home of this size."""
    folder = work / f"{events}-{items}"
    if not (home := folder / "home").exists():
        log, feed = generate(folder, events, items)
        row("Import", *timed(*INTENTLY, "import", log, "--items", feed, "--home", home))
    if not (home / "models").exists():
        settings = "--set", "fit.epochs=1", "--set", "ranker.must_help=false"
        row("Training", *timed(*INTENTLY, "train", "--home", home, *settings))
    return home


def measure(work, events, items):
    print(f"| {events:,} events, {items:,} items | Time | Memory |")
    home = grown(work, events, items)
    row("Export", *timed(*INTENTLY, "export", "--home", home, "-o", work / "export.parquet"))
    with redis_server() as url:
        for step, workers in ("Start, filling Redis", 1), ("Start", 1), ("Start, 2 workers", 2):
            with serving(home, "--redis", url, "--workers", workers) as server:
                row(step, server.seconds, memory_of(server.pid))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["1000000:100000", "10000000:1000000"])
    options = parser.parse_args()
    for size in options.sizes:
        measure(options.work, *map(int, size.split(":")))
