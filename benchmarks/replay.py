"""A service that keeps running: replay a timed log through the HTTP API, with no retraining.

    python benchmarks/replay.py DATA/news [--context A,B] [--tuning] [-- TRAIN OPTIONS]

The first 80% of the events train a model, from ids, times and any context columns. The next 10% are
posted in 100 steps. Before each step, up to 60 of its events are predicted: those whose user has an
earlier event, and has not had the item. The baselines know the same events, and each gets the best
of five half-lives, chosen afterwards.
"""

import argparse
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from accuracy import intently
from load import serving

STEPS, CASES_A_STEP, K = 100, 60, 10
HALF_LIVES = 1 / 200, 1 / 50, 1 / 12, 1 / 3, 2.0
"""As shares of the replayed span."""
COLUMNS = "user_id", "item_id", "timestamp"


def split(folder, tuning, context=()):
    """The events to train on, and those to replay."""
    if (ratings := folder / "ratings.dat").exists():  # MovieTweetings
        rows = [line.split("::") for line in ratings.read_text("utf-8").splitlines()]
        log = pl.DataFrame(rows, ["user_id", "item_id", "rating", "timestamp"], orient="row")
    else:
        log = pl.read_csv(next(folder.glob("events.csv*")), infer_schema=False)
    contexts = {"context": pl.struct(context)} if context else {}
    log = log.select(*COLUMNS, **contexts).cast({"timestamp": int})
    log = log.sort("timestamp", maintain_order=True)
    tenth = int(log.height * (0.08 if tuning else 0.1))
    return log[: 8 * tenth], log[8 * tenth : 9 * tenth]


class Counts:
    """The baselines at one half-life. A later event weighs more, which is the same as decay."""

    def __init__(self, half_life, start):
        self._half_life, self._start, self._last = half_life, start, {}
        self._events, self._followers, self._trending = Counter(), defaultdict(Counter), []

    def add(self, events):
        for user, item, moment in events[COLUMNS].iter_rows():
            self._events[item] += (weight := 2 ** ((moment - self._start) / self._half_life))
            self._followers[self._last.get(user)][item] += weight
            self._last[user] = item
        self._trending = [item for item, _ in self._events.most_common(1_000)]

    def lists(self, seen):
        followers = [item for item, _ in self._followers[seen[-1]].most_common(K + len(seen))]
        ranked = {"trending": self._trending, "followers": followers + self._trending}
        excluded = set(seen)
        return {
            name: [item for item in dict.fromkeys(items) if item not in excluded][:K]
            for name, items in ranked.items()
        }


def cases_of(step, seen):
    """Yields a case's user, earlier events of this step, all earlier items, and event."""
    unsent = defaultdict(list)
    for event in step.iter_rows(named=True):
        user, item = event["user_id"], event["item_id"]
        if seen[user] and item not in seen[user]:
            yield user, list(unsent[user]), list(seen[user]), event
        unsent[user].append(event)
        seen[user].append(item)


def replayed(home, past, future, wait):
    """Each method's NDCG for each case. A baseline's name ends with its half-life."""
    with serving(home) as port, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        return replay(client, past, future, wait)


def replay(client, past, future, wait):
    start, rng = future["timestamp"].min(), random.Random(0)
    span = future["timestamp"].max() - start
    baselines = {share: Counts(share * span, start) for share in HALF_LIVES}
    seen = defaultdict(list, past.group_by("user_id").agg("item_id").iter_rows())
    gains, posted = defaultdict(list), past
    for step in future.iter_slices(-(-future.height // STEPS)):
        for counts in baselines.values():
            counts.add(posted)
        cases = list(cases_of(step, seen))
        for user, unsent, items, event in rng.sample(cases, min(CASES_A_STEP, len(cases))):
            body = {"user_id": user, "history": unsent, "k": K, "exclude_seen": True}
            body["context"], target = event.get("context", {}), event["item_id"]
            answer = client.post("/v1/recommendations", json=body).raise_for_status().json()
            lists = {"intently": [item["item_id"] for item in answer["items"]]}
            for share, counts in baselines.items():
                lists |= {f"{name} {share:.3}": ids for name, ids in counts.lists(items).items()}
            for name, ids in lists.items():
                gains[name].append(1 / np.log2(ids.index(target) + 2) if target in ids else 0.0)
        for events in (posted := step).iter_slices(500):
            client.post("/v1/events", json=events.to_dicts()).raise_for_status()
        time.sleep(wait)
    return pl.DataFrame(gains)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with events.csv[.gz], or ratings.dat")
    parser.add_argument("--context", type=lambda text: text.split(","), default=[], metavar="A,B")
    parser.add_argument("--wait", type=float, default=2, help="seconds after each step")
    parser.add_argument("--tuning", action="store_true", help="use only the first 80%% of the log")
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_intermixed_args()
    past, future = split(options.folder, options.tuning, options.context)
    with tempfile.TemporaryDirectory() as name:
        past.write_parquet(events := Path(name) / "events.parquet")
        seconds = intently("train", events, "--home", home := Path(name) / "home", *options.train)
        gains = replayed(home, past, future, options.wait)

    means = gains.mean().row(0, named=True)
    print(f"NDCG@{K} on {gains.height:,} cases, after {seconds:.0f} s of training:")
    print(f"  intently: {means['intently']:.4f}")
    for baseline in "trending", "followers":
        best = max((name for name in means if name.startswith(baseline)), key=means.get)
        margin = 1.96 * (gains["intently"] - gains[best]).std() / gains.height**0.5
        ratio = f"{means['intently'] / means[best]:.2f} ±{margin / means[best]:.2f}"
        print(f"  {best}: {means[best]:.4f}; intently has {ratio} times that")


if __name__ == "__main__":
    main()
