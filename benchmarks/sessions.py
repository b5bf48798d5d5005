"""Next-click accuracy on anonymous sessions, by the protocol of SR-GNN.

    python benchmarks/sessions.py DATA/diginetica [--tuning] [-- TRAIN OPTIONS]

Each click of a test session is predicted from those before it, with seen items left in. The
baseline lists the session's own items, the newest first, and then what most often followed the
last one.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl
from accuracy import intently

K = 20


def split(folder, tuning):
    """The training and test sessions. For tuning, the test is the last tenth of the training."""
    train, test = (pl.read_csv(folder / f"{name}.csv.gz") for name in ("train", "test"))
    if not tuning:
        return train, test
    is_late = pl.col("user_id").rle_id() > 0.9 * pl.col("user_id").n_unique()
    train, test = train.remove(is_late), train.filter(is_late)
    return train, test.filter(pl.col("item_id").is_in(train["item_id"].implode()))


def cases_of(test, most):
    """Each case as a user of its own, with its `history` and its target, `item_id`."""
    position = pl.int_range(pl.len()).over("user_id")
    session = pl.col("item_id").implode().over("user_id")
    cases = test.with_columns(history=session.list.head(position)).filter(position > 0)
    cases = cases.sample(min(most, cases.height), seed=0)
    return cases.select("history", "item_id", user_id=pl.int_range(pl.len()))


def baseline(train, cases):
    pairs = train.select("item_id", last=pl.col("item_id").shift().over("user_id"))
    counted = pairs.group_by("last", "item_id").len().sort("len", "item_id", descending=True)
    followers = counted.group_by("last").agg(followers=pl.col("item_id").head(K))
    cases = cases.join(
        followers, left_on=pl.col("history").list.last(), right_on="last", how="left"
    )
    ranked = pl.concat_list(pl.col("history").list.reverse(), pl.col("followers").fill_null([]))
    lists = cases.select("user_id", item_id=ranked.list.unique(maintain_order=True).list.head(K))
    return lists.explode("item_id").with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))


def scored(lists, cases):
    ranks = cases.join(lists, on=["user_id", "item_id"])["rank"]
    return f"P@{K} {len(ranks) / cases.height:.2%}, MRR@{K} {(1 / ranks).sum() / cases.height:.2%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with train.csv.gz and test.csv.gz")
    parser.add_argument("--cases", type=int, default=100_000, help="sample at most this many")
    parser.add_argument("--tuning", action="store_true", help="leave the test sessions alone")
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_intermixed_args()
    train, test = split(options.folder, options.tuning)
    cases = cases_of(test, options.cases)
    print(f"{cases.height:,} cases\nBaseline: {scored(baseline(train, cases), cases)}", flush=True)
    with tempfile.TemporaryDirectory() as name:
        work, home = Path(name), ("--home", Path(name) / "home")
        train.write_csv(work / "train.csv")
        cases.select("user_id", item_id="history").explode("item_id").write_csv(work / "given.csv")
        seconds = intently("train", work / "train.csv", *home, *options.train)
        listing = "-k", K, "--exclude-seen", "false", "-o", work / "lists.csv"
        intently("recommend", work / "given.csv", *home, *listing)
        print(f"intently: {scored(pl.read_csv(work / 'lists.csv'), cases)}, after {seconds:.0f} s")


if __name__ == "__main__":
    main()
