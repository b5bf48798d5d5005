"""A generated log of any size, with an item file. Nothing in it is real.

    python benchmarks/generated.py FOLDER EVENTS ITEMS

Items lie in 100 categories, and in topics of 200 that share words. A user has three topics, the
popular ones more often, and mostly stays in one from event to event.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

TOPIC, EVENTS_PER_USER = 200, 20


def twelve_bytes(letter, numbers):
    return letter + pl.Series(numbers).cast(pl.String).str.zfill(11)


def generate(folder, events, items):
    rng, topics, users = np.random.default_rng(0), items // TOPIC, events // EVENTS_PER_USER
    names = rng.permutation(items)  # So that an id says nothing.
    appeal = rng.lognormal(size=users)
    user = np.repeat(np.arange(users), rng.multinomial(events, appeal / appeal.sum()))
    own_topics = (topics * rng.random((users, 3)) ** 2).astype(int)
    interest = np.cumsum((rng.random(events) < 0.25) * rng.integers(1, 3, events)) % 3
    item = own_topics[user, interest] * TOPIC + (TOPIC * rng.random(events) ** 3).astype(int)
    elapsed = np.cumsum(rng.integers(10, 40_000, events))
    elapsed -= elapsed[np.searchsorted(user, user)]
    time = 1_700_000_000 + (rng.integers(0, 3e7, users)[user] + elapsed) % 30_000_000
    log = {"user_id": twelve_bytes("u", user), "item_id": twelve_bytes("i", names[item])}
    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(log | {"timestamp": time}).sort("timestamp").write_csv(folder / "events.csv")

    topic = np.arange(items) // TOPIC
    lexicon = pl.Series(["".join(word) for word in rng.choice(list("bdfgklmnaeiou"), (30_000, 6))])
    shared = rng.integers(len(lexicon), size=(topics, 12))
    words = [lexicon[shared[topic, rng.integers(12, size=items)]] for _ in range(3)]
    words += [lexicon[(len(lexicon) * rng.random(items) ** 3).astype(int)] for _ in range(2)]
    pl.select(
        item_id=twelve_bytes("i", names),
        title=pl.concat_str(words, separator=" "),
        categories=lexicon[topic % 100],
        brand=lexicon[100 + (topic * 3 + rng.integers(8, size=items)) % 20_000],
        price=pl.Series(rng.lognormal(3, 1, items).round(2)),
    ).write_csv(folder / "items.csv")
    return folder / "events.csv", folder / "items.csv"


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
