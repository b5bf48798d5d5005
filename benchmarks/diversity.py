"""Accuracy against variety at each `diversity`, on validation events.

    python benchmarks/diversity.py DATA/beauty [--plot docs/diversity.png]

An item's kind is the last of its categories. Variety is the number of kinds in a list of ten, and
coverage the share of the kinds in a user's last ten items that their list has.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
from accuracy import intently, scored, split

LEVELS = 0, 0.1, 0.2, 0.3, 0.5, 0.7, 1


def variety(lists, histories, kinds):
    listed, had = (
        table.join(kinds, "item_id").group_by("user_id").agg(pl.col("kind").unique())
        for table in (lists, histories.group_by("user_id").tail(10))
    )
    ours, theirs = pl.col("kind"), pl.col("kind_right")
    covered = ours.list.set_intersection(theirs).list.len() / theirs.list.len()
    means = listed.join(had, "user_id").select(kinds=ours.list.len(), coverage=covered).mean()
    return means.row(0, named=True)


def plot(results, path):
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained", sharey=True)
    names = {"kinds": "Kinds of product in a list of ten", "coverage": "The user's kinds it has"}
    for axis, (column, label) in zip(axes, names.items(), strict=True):
        axis.plot(results[column], results["NDCG@10"], "o-", color="#5548e0")
        for level, *point in results.select("diversity", column, "NDCG@10").iter_rows():
            axis.annotate(f"{level:g}", point, xytext=(5, 5), textcoords="offset points")
        axis.set(xlabel=label, xmargin=0.1, ylim=(0, 1.15 * results["NDCG@10"].max()))
    axes[0].set(ylabel="NDCG@10")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv[.gz], and items.csv")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    items, rows = options.folder / "items.csv", []
    kind = pl.col("categories").str.split("|").list.last()
    kinds = pl.read_csv(items, infer_schema=False).select("item_id", kind=kind).drop_nulls()
    with tempfile.TemporaryDirectory() as name:
        targets = split(options.folder, work := Path(name), tuning=True)
        home, out = ("--home", work / "home"), work / "lists.parquet"
        intently("train", work / "train.csv", "--items", items, *home)
        histories = pl.read_csv(work / "given.csv", infer_schema=False)
        for level in LEVELS:
            seconds = intently(
                "recommend", work / "given.csv", *home, "-o", out, "--diversity", level
            )
            lists = pl.read_parquet(out)
            scores = scored(lists, targets) | variety(lists, histories, kinds)
            rows.append({"diversity": float(level), **scores, "seconds": seconds})
    print(results := pl.DataFrame(rows))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
