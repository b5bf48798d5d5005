"""Time one round of the worker, and a refill of Redis, on generated archives of several sizes.

python benchmarks/archiving.py [--events 350000 3000000]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import polars as pl
from generated import generate
from traffic import redis_server

from intently.config.settings import Settings
from intently.domain.events import NOW, SECOND, Event
from intently.home.importing import import_tables
from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from intently.worker.sync import Sync

ROUNDS = 15
POSTS = {
    "One event": lambda n: [("u", Event(NOW, "a"))],
    "One with an `event_id`": lambda n: [("u", Event(NOW, "a", event_id=f"new-{n}"))],
    "One dated inside the log": lambda n: [("u", Event((1_710_000_000 + n) * SECOND, "a"))],
    "A visit and its login": lambda n: [
        (f"v{n}", Event(NOW, "a", anonymous_id=f"v{n}")),
        (f"u{n}", Event(NOW, "", "identify", anonymous_id=f"v{n}")),
    ],
}


async def seconds_of(step):
    started = time.perf_counter()
    await step()
    return time.perf_counter() - started


async def measure(home, url):
    async with Sync.open(url, Settings(home=home.path)) as sync:
        found = {"Refilling Redis": f"{await seconds_of(sync.fill):.1f} s"}
        for name, post in POSTS.items():
            times = []
            for number in range(ROUNDS):
                await sync.store.post(post(number))
                times.append(await seconds_of(sync.settle))
            found.setdefault("The first round after a start", f"{1000 * times[0]:.0f} ms")
            found[name] = f"{1000 * statistics.median(times):.0f} ms"
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, nargs="+", default=[350_000, 3_000_000])
    columns = {}
    for count in parser.parse_args().events:
        with tempfile.TemporaryDirectory() as folder, redis_server() as url:
            log = read_events(generate(Path(folder), count, 12_000)[0], Layout())
            log.rows = log.rows.with_columns(event_id=pl.col("arrival").hash().cast(pl.String))
            import_tables((home := Home(Path(folder) / "home")).archive, log, None)
            columns[f"{count:,} events"] = asyncio.run(measure(home, url))
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")


if __name__ == "__main__":
    main()
