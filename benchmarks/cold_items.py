"""How well items that the model never met are recommended, beside a text-similarity baseline.

    python benchmarks/cold_items.py DATA/beauty

A tenth of the items, and their events, are hidden from training, which also sees neither of a
user's last two events. The items are then put through the API. The cases are the users whose last
item is one of them.
"""

import argparse
import tempfile
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from accuracy import intently
from load import serving

from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently_training.data.text import index_terms

DECAYS = (0.3, 0.6, 0.8, 1.0)


def served(client, cases, **options):
    def hit(history):
        answer = client.post("/v1/recommendations", json={"history": history[:-1]} | options)
        return history[-1] in [
            item["item_id"] for item in answer.raise_for_status().json()["items"]
        ]

    return np.mean(list(map(hit, cases)))


def by_text(feed, cases, among):
    """TF-IDF cosine with the history's items, with the decay by age that suits these cases best."""
    terms, rows = index_terms(list(feed.values()))[1], {item: n for n, item in enumerate(feed)}
    eligible = np.array([item in among for item in feed])

    def hit(history, decay):
        target, *own = (rows[item] for item in reversed(history))
        scores = terms @ (terms[own].T @ decay ** np.arange(len(own)))
        scores[own] = -1
        return (scores[eligible] >= scores[target]).sum() <= 10

    return max(np.mean([hit(history, decay) for history in cases]) for decay in DECAYS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv and items.csv")
    folder = parser.parse_args().folder
    events = pl.read_csv(next(folder.glob("events.csv*")), infer_schema=False)
    items = read_items(folder / "items.csv", Layout()).rows
    feed, cold = feed_of(items), set(items["item_id"].sample(fraction=0.1, seed=0))
    histories = events.group_by("user_id", maintain_order=True).agg("item_id")["item_id"].to_list()
    cases = [history for history in histories if history[-1] in cold]
    warm = [history for history in histories if history[-1] not in cold][::4]

    with tempfile.TemporaryDirectory() as name:
        work, is_cold = Path(name), pl.col("item_id").is_in(list(cold))
        given = events.filter(pl.int_range(pl.len()).reverse().over("user_id") > 1)
        given.remove(is_cold).write_csv(work / "events.csv")
        items.remove(is_cold).write_csv(work / "items.csv")
        intently("train", work / "events.csv", "--items", work / "items.csv", "--home", work / "h")
        with (
            serving(work / "h") as port,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
        ):
            before = served(client, warm)
            new = [feed[item] | {"item_id": item, "is_new": True} for item in cold]
            client.put("/v1/items", json=new).raise_for_status()
            print(f"{len(cold):,} new items, {len(cases):,} cases. HR@10: intently, text baseline")
            print(f"Among all items: {served(client, cases):.4f}, {by_text(feed, cases, feed):.4f}")
            only = served(client, cases, filter={"is_new": True})
            print(f"Among the new items: {only:.4f}, {by_text(feed, cases, cold):.4f}")
            print(f"Known items, before and after: {before:.4f}, {served(client, warm):.4f}")


if __name__ == "__main__":
    main()
