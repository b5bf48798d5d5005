"""Load-test one server process on a trained home, and print its rates and latencies.

    python benchmarks/load.py HOME

The server runs on a copy of the home, on the loopback address. Each request is for another user.
Its items need `title`, `categories` and `brand`.
"""

import argparse
import itertools
import json
import random
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import traffic
from traffic import closed_loop, get, post

from intently.domain.items import values_of
from intently.home.layout import Home


@contextmanager
def serving(home, *options):
    """Yields the port."""
    with (
        tempfile.TemporaryDirectory() as folder,
        traffic.serving(shutil.copytree(home, Path(folder) / "home"), *options) as server,
    ):
        yield server.port


def scenarios(home):
    with Home(home).archive.reading() as view:
        log, catalogue = (
            view.scan().select("user_id", "item_id").drop_nulls().collect(),
            view.items(),
        )
    rng = random.Random(0)
    users, items = sorted(set(log["user_id"])), log["item_id"].to_list()
    rng.shuffle(users)
    users, listed = users[:5000], [catalogue.listed.get(item, {}) for item in items]

    def for_each_user(route="recommendations", **options):
        """An option is a function that gives a new value each time."""
        queries = (urlencode({n: json.dumps(own()) for n, own in options.items()}) for _ in users)
        return [get(f"/v1/users/{quote(u, safe='')}/{route}?{next(queries)}") for u in users]

    def category():
        return rng.choice(values_of(rng.choice(listed).get("categories")) or [""])

    def query():
        return " ".join(rng.choice(listed).get("title", "none").split()[1:3]) or "none"

    def events(count):
        return [{"user_id": rng.choice(users), "item_id": rng.choice(items)} for _ in range(count)]

    def item_paths():
        return (f"/v1/items/{quote(item, safe='')}" for item in rng.sample(items, 5000))

    return {
        "List": for_each_user(),
        "List in a category": for_each_user(filter=lambda: {"categories": {"in": [category()]}}),
        "List with a boost": for_each_user(
            boost=lambda: {"filter": {"categories": category()}, "factor": 2}
        ),
        "List with one item a brand": for_each_user(max_per=lambda: {"brand": 1}),
        "List for a basket of 3": [
            post("/v1/recommendations", {"history": rng.sample(items, 3)}) for _ in users
        ],
        "List for a stranger": [get("/v1/users/nobody/recommendations")],
        "List with diversity 0.3": for_each_user(diversity=lambda: 0.3),
        "List of seen items": for_each_user(only_seen=lambda: True),
        "Together with 3 items": [
            post("/v1/together", {"items": rng.sample(items, 3)}) for _ in users
        ],
        "Popular in a category": [
            get(f"/v1/popular?{urlencode({'filter': json.dumps({'categories': category()})})}")
            for _ in users
        ],
        "Intent shelves": for_each_user("intents"),
        "Similar items": [get(f"{path}/similar") for path in item_paths()],
        "Search": [post("/v1/search", {"user_id": user, "query": query()}) for user in users],
        "Re-rank 100 items": [
            post("/v1/rerank", {"user_id": user, "items": rng.sample(items, 100)}) for user in users
        ],
        "Get an item": list(map(get, item_paths())),
        "Get a user's events": for_each_user("events"),
        "Post 1 event": [post("/v1/events", events(1)) for _ in range(20_000)],
        "Post 100 events": [post("/v1/events", events(100)) for _ in range(1000)],
        "Patch an item": [post(path, {"price": rng.random()}, "PATCH") for path in item_paths()],
        "Put 100 new items": [
            post(
                "/v1/items",
                [rng.choice(listed) | {"item_id": f"new{n}-{m}"} for m in range(100)],
                "PUT",
            )
            for n in range(20)
        ],
        "Erase a user": [post(f"/v1/users/{quote(user, safe='')}", "", "DELETE") for user in users],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--seconds", type=float, default=4, help="for each row")
    parser.add_argument("--only", default="", help="rows whose name matches this pattern")
    options = parser.parse_args()
    rows = {n: own for n, own in scenarios(options.home).items() if re.search(options.only, n)}
    with serving(options.home) as port:
        print("| Request | Connections | A second | p50 ms | p90 ms | p99 ms |")
        print("|---|--:|--:|--:|--:|--:|")
        for (name, requests), connections in itertools.product(rows.items(), (1, 32)):
            closed_loop(port, requests[::-1], connections, options.seconds / 10)
            latencies = closed_loop(port, requests, connections, options.seconds)
            spread = " | ".join(f"{ms:.2f}" for ms in np.percentile(latencies, [50, 90, 99]))
            print(
                f"| {name} | {connections} | {len(latencies) / options.seconds:,.0f} | {spread} |"
            )


if __name__ == "__main__":
    main()
