"""Replay a timed log through the HTTP API, to see what retraining is worth.

    python benchmarks/replay.py DATA/movietweetings

The first 60% of the events train a model. Two servers start from it, and are sent the rest in
periods. One is asked to retrain after each period, and the other never. Before some of the events,
both are asked for that user's list. "Trending" is the retrained server's own fallback, and
"last week" the most rated items of the seven days before that very event.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict, deque
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from accuracy import intently
from load import serving

START, WEEK = 0.6, 7 * 86_400


def read(path, *names):
    """MovieTweetings separates its cells with two colons."""
    rows = [line.split("::") for line in path.read_text("utf-8").splitlines()]
    return pl.DataFrame(rows, names, orient="row")


def retrain(client):
    job = client.post("/v1/jobs", json={"kind": "train"}).raise_for_status().headers["Location"]
    while not (state := client.get(job).json())["finished"]:
        time.sleep(0.5)
    result = state["result"]
    while result["promoted"] and client.get("/readyz").json()["model"] != result["model"]:
        time.sleep(0.1)
    return result["reason"]


def listed(client, **body):
    answer = client.post("/v1/recommendations", json=body).raise_for_status().json()
    return [item["item_id"] for item in answer["items"]]


class Past:
    def __init__(self):
        self.seen, self._week, self._counts = defaultdict(list), deque(), Counter()

    def add(self, event):
        self.seen[event["user_id"]].append(event["item_id"])
        self._week.append(event)
        self._counts[event["item_id"]] += 1
        while self._week[0]["timestamp"] < event["timestamp"] - WEEK:
            self._counts[self._week.popleft()["item_id"]] -= 1

    def hot(self, seen):
        return [item for item, _ in self._counts.most_common(10 + len(seen)) if item not in seen][
            :10
        ]


def replay(events, past, retrained, frozen, every):
    """Each method's NDCG@10 on every `every`th event, if its user has a history."""
    gains, unsent = defaultdict(list), []
    for number, event in enumerate(events, start=1):
        is_case = number % every == 0 and (seen := past.seen[event["user_id"]])
        if is_case:
            for client in retrained, frozen:
                client.post("/v1/events", json=unsent).raise_for_status()
            unsent = []
            lists = {
                "retrained": listed(retrained, user_id=event["user_id"]),
                "frozen": listed(frozen, user_id=event["user_id"]),
                "trending": listed(retrained, history=[], exclude=seen),
                "last week": past.hot(seen),
            }
            for name, own in lists.items():
                rank = own.index(event["item_id"]) if event["item_id"] in own else np.inf
                gains[name].append(1 / np.log2(rank + 2))
        unsent.append(event)
        past.add(event)
    for client in retrained, frozen:
        client.post("/v1/events", json=unsent).raise_for_status()
    return pl.DataFrame(gains)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with ratings.dat and movies.dat")
    parser.add_argument("--periods", type=int, default=8)
    parser.add_argument("--every", type=int, default=4, help="score one event in this many")
    options = parser.parse_args()
    log = read(options.folder / "ratings.dat", "user_id", "item_id", "rating", "timestamp")
    log = log.drop("rating").cast({"timestamp": int}).sort("timestamp", maintain_order=True)
    items = read(options.folder / "movies.dat", "item_id", "title", "categories")
    first, past, results = int(START * log.height), Past(), []
    for event in log[:first].iter_rows(named=True):
        past.add(event)

    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log[:first].write_csv(work / "events.csv")
        items.write_csv(work / "items.csv")
        intently("train", work / "events.csv", "--items", work / "items.csv", "--home", work / "h")
        urls = (f"http://127.0.0.1:{stack.enter_context(serving(work / 'h'))}" for _ in range(2))
        clients = [stack.enter_context(httpx.Client(base_url=url, timeout=60)) for url in urls]
        for period in log[first:].iter_slices(-((first - log.height) // options.periods)):
            gate = retrain(clients[0]) if results else "The first model."
            results.append(replay(period.to_dicts(), past, *clients, options.every))
            print(results[-1].mean().select(pl.all().round(4)).to_dicts()[0], gate, flush=True)

    after = pl.concat(results[1:])
    print(f"After the first retraining, {after.height:,} cases:")
    for name, own in after.to_dict().items():
        margin = 1.96 * (after["retrained"] - own).std() / after.height**0.5
        print(f"  {name}: {own.mean():.4f}, ±{margin:.4f} as a difference from the retrained")


if __name__ == "__main__":
    main()
