"""A retraining that goes on from the live model, beside one that starts afresh.

    python benchmarks/retraining.py DATA/movietweetings [--days 1] [-- TRAIN OPTIONS]

A first model is trained on all but the last day of the log's first 80%, and that day is then
imported. Both retrainings start from copies of that home, and are scored as in `replay.py`.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl
from accuracy import intently
from replay import replayed, split

from intently.home.layout import Home


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv[.gz], or ratings.dat")
    parser.add_argument("--days", type=float, default=1, help="of events since the first model")
    parser.add_argument("--wait", type=float, default=2, help="seconds after each replayed step")
    parser.add_argument("--tuning", action="store_true", help="use only the first 80%% of the log")
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_intermixed_args()
    past, future = split(options.folder, options.tuning)
    is_new = pl.col("timestamp") > pl.col("timestamp").max() - options.days * 86_400
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        past.remove(is_new).write_csv(work / "old.csv")
        past.filter(is_new).write_csv(work / "new.csv")
        intently("train", work / "old.csv", "--home", work / "first", *options.train)
        for kind, flags in {"Going on": [], "Afresh": ["--fresh"]}.items():
            home = shutil.copytree(work / "first", work / kind)
            seconds = intently("train", work / "new.csv", "--home", home, *flags, *options.train)
            went_on = bool(Home(home).models.bundle().manifest.report["went_on_from"])
            assert went_on != bool(flags), "The log has grown too much to go on. Lower --days."
            ndcg = replayed(home, past, future, options.wait)["intently"].mean()
            print(f"{kind}: {seconds:.1f} s, NDCG@10 {ndcg:.4f}", flush=True)


if __name__ == "__main__":
    main()
