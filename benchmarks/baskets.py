"""The next order, and bought together, through the HTTP API.

    python benchmarks/baskets.py DATA/grocery [--tuning] [--home HOME] [-- TRAIN OPTIONS]

A model trains on all but each user's last order. Next order: the share of that order which is in
the user's top ten. Together: one of its items is the target, and up to three others are given.
"""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from accuracy import intently
from load import serving

K, MOST_GIVEN, FEWEST_CASES = 10, 3, 6_000
"""With few users, each last order is drawn from several times, to get about so many cases."""


def without_last_orders(log):
    is_last = pl.col("order_id") == pl.col("order_id").last().over("user_id")
    return log.remove(is_last), log.filter(is_last)


def split(folder, tuning):
    """The lines to train on, and each user's last order."""
    if (folder / "test.csv.gz").exists():
        past, last = (
            pl.read_csv(folder / f"{n}.csv.gz", infer_schema=False) for n in ("train", "test")
        )
    else:
        log = pl.read_csv(folder / "events.csv.gz", infer_schema=False)
        past, last = without_last_orders(
            log.sort(pl.col("timestamp").cast(int), maintain_order=True)
        )
    past, last = without_last_orders(past) if tuning else (past, last)
    last = (
        last.join(past, "user_id", "semi")
        .group_by("user_id")
        .agg(pl.col("item_id").unique().sort())
    )
    return past, dict(last.sort("user_id").iter_rows())


def listed(client, route, **body):
    answer = client.post(route, json=body | {"k": K}).raise_for_status().json()
    return [item["item_id"] for item in answer["items"]]


def next_orders(client, past, last):
    """Each user's recall: of intently, and of their own items by count, then best-sellers."""
    best_sellers = [item for item, _ in Counter(past["item_id"]).most_common(K)]
    bought = dict(past.group_by("user_id").agg(pl.col("item_id").reverse()).iter_rows())
    for user, order in last.items():
        most_bought = [item for item, _ in Counter(bought[user]).most_common(K)]
        lists = (
            listed(client, "/v1/recommendations", user_id=user, exclude_seen=False),
            list(dict.fromkeys(most_bought + best_sellers))[:K],
        )
        yield [len(set(order).intersection(items)) / len(order) for items in lists]


def baskets(client, past, last):
    """Each case's hit: of intently, and of orders with both / (orders with the given item + 20)."""
    orders_with, rng = defaultdict(list), random.Random(0)
    for order in past.group_by("user_id", "order_id").agg(pl.col("item_id").unique())["item_id"]:
        for item in (items := order.to_list()):
            orders_with[item].append(items)
    orders = [order for order in last.values() if len(order) > 1]
    for order in orders * -(-FEWEST_CASES // len(orders)):
        target, *given = rng.sample(order, min(len(order), 1 + MOST_GIVEN))
        scores = Counter()
        for item in given:
            both = Counter(other for items in orders_with[item] for other in items)
            scores.update({other: n / (both[item] + 20) for other, n in both.items()})
        by_pairs = sorted(scores.keys() - given, key=lambda item: (-scores[item], item))[:K]
        yield target in listed(client, "/v1/together", items=given), target in by_pairs


def report(name, baseline, scores):
    ours, theirs = np.array(list(scores), float).T
    margin = 1.96 * (ours - theirs).std() / len(ours) ** 0.5 / theirs.mean()
    print(
        f"{name} on {len(ours):,} cases: {ours.mean():.4f}; {baseline}: {theirs.mean():.4f}; "
        f"{ours.mean() / theirs.mean():.2f} ±{margin:.2f} times that",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv.gz, or train and test.csv.gz")
    parser.add_argument("--tuning", action="store_true", help="score the second last orders")
    parser.add_argument("--home", type=Path, help="keep the model here")
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_intermixed_args()
    past, last = split(options.folder, options.tuning)
    items = [f"--items={path}" for path in options.folder.glob("items.csv*")]
    with tempfile.TemporaryDirectory() as name:
        past.write_csv(events := Path(name) / "events.csv")
        home = options.home or Path(name) / "home"
        seconds = intently("train", events, *items, "--home", home, *options.train)
        print(f"Trained in {seconds:.0f} s.", flush=True)
        with serving(home) as port, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
            report(f"Next order, Recall@{K}", "most bought", next_orders(client, past, last))
            report(f"Together, HR@{K}", "pair counts", baskets(client, past, last))


if __name__ == "__main__":
    main()
