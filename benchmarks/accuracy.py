"""Leave-one-out accuracy of what `intently train` publishes, measured from outside.

    python benchmarks/accuracy.py DATA/beauty [--ids-only] [--seeds 3] [-- TRAIN OPTIONS]

Training sees neither of a user's last two events. `intently recommend` is then given all but the
last, and ranks the whole catalogue with seen items removed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl


def intently(*arguments):
    command = [sys.executable, "-m", "intently", *map(str, arguments)]
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def split(folder, work, tuning=False):
    """Write train.csv and given.csv, and return the targets."""
    events = pl.read_csv(next(folder.glob("events.csv*")), infer_schema=False)
    from_end = pl.int_range(pl.len()).reverse().over("user_id")
    if tuning:
        events = events.filter(from_end > 0)
    events.filter(from_end > 1).write_csv(work / "train.csv")
    events.filter(from_end > 0).write_csv(work / "given.csv")
    return events.filter(from_end == 0, pl.len().over("user_id") > 2)


def scored(lists, targets):
    ranks = targets.join(lists, on=["user_id", "item_id"])["rank"]
    gains = 1 / (ranks + 1).log(2)
    return {"HR@10": len(ranks) / targets.height, "NDCG@10": gains.sum() / targets.height}


def measure(folder, options, tuning):
    with tempfile.TemporaryDirectory() as name:
        targets = split(folder, work := Path(name), tuning)
        home = "--home", work / "home"
        training = intently("train", work / "train.csv", *home, *options)
        listing = intently("recommend", work / "given.csv", *home, "-o", work / "lists.parquet")
        scores = scored(pl.read_parquet(work / "lists.parquet"), targets)
    return scores | {"train s": training, "recommend s": listing}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv or events.csv.gz, and items.csv")
    parser.add_argument("--ids-only", action="store_true", help="leave items.csv out")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tuning", action="store_true", help="drop the test events first")
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_intermixed_args()
    items = [] if options.ids_only else ["--items", options.folder / "items.csv"]
    runs = pl.DataFrame(
        measure(options.folder, [*items, "--seed", seed, *options.train], options.tuning)
        for seed in range(options.seeds)
    )
    for name, values in runs.to_dict().items():
        print(f"{name}: {values.mean():.4f}  ({', '.join(f'{value:.4f}' for value in values)})")


if __name__ == "__main__":
    main()
