"""Whether a whole list is in order, and not only its first places.

    python benchmarks/topics.py [--users 2000] [-- TRAIN OPTIONS]

The log is generated: four topics of 30 items, whose users step through one topic in sequence. The
score is the share of a user's top ten that is of their topic. Chance gives about a fifth.
"""

import argparse
import random
import tempfile
from pathlib import Path

import polars as pl
from accuracy import intently

TOPICS, ITEMS = ("tea", "bags", "pans", "maps"), 30


def generated(users):
    rng, rows = random.Random(0), []
    for user in range(users):
        topic, first, start = TOPICS[user % 4], rng.randrange(ITEMS), rng.randrange(30 * 86_400)
        rows += [
            (f"{topic}-{user}", f"{topic}-{(first + step) % ITEMS}", 1.7e9 + start + 60 * step)
            for step in range(rng.randrange(4, 13))
        ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=2_000)
    parser.add_argument("train", nargs="*", help="more options for intently train")
    options = parser.parse_args()
    log = generated(options.users).cast({"timestamp": int})
    for name, events in {"With times": log, "Without": log.drop("timestamp")}.items():
        with tempfile.TemporaryDirectory() as folder:
            work, home = Path(folder), ("--home", Path(folder) / "home")
            events.write_csv(work / "events.csv")
            intently("train", work / "events.csv", *home, *options.train)
            intently("recommend", *home, "-o", work / "lists.csv")
            topics = pl.read_csv(work / "lists.csv").select(
                pl.col("user_id", "item_id").str.extract(r"(\w+)-")
            )
        print(f"{name}: {(topics['user_id'] == topics['item_id']).mean():.1%} of the own topic")


if __name__ == "__main__":
    main()
