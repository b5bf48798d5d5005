"""Small data, and real processes to test against."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import cycle

import httpx
import polars as pl
from typer.testing import CliRunner

from intently.cli.main import app
from intently.config.event_types import EventTypes
from intently.config.settings import Settings, limits
from intently.domain.events import lifts_hide, meaning, role_of, use_event_types
from intently.domain.items import Items
from intently.engine.request import Request
from intently.engine.shelves import ShelfPlan
from intently.home.importing import import_tables
from intently.ingest.events import read_events
from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently.schemas.lists import ListOptions
from intently.store.store import Store
from intently.worker.sync import Sync

ODD_IDS = ["007", "7", "7.0", "NA", "9007199254740993"]
TEAS = [f"A{n}" for n in range(1, 21)]
BAGS = [f"B{n}" for n in range(1, 21)]


def walks(users=200):
    """Even users walk through the teas and odd ones through the bags. A few have the odd ids, and
    X, which the item file lacks."""
    rng = random.Random(0)
    rows = []
    for user in range(users):
        start, items = rng.randrange(20), (TEAS, BAGS)[user % 2]
        walk = [items[(start + step) % 20] for step in range(rng.randrange(4, 10))]
        rows += [(f"u{user}", item, 1_700_000_000 + 60 * n) for n, item in enumerate(walk)]
    for user in range(10):
        walk = rng.sample([*ODD_IDS, "X"], 4)
        rows += [(f"odd{user}", item, 1_700_000_000 + 60 * n) for n, item in enumerate(walk)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


def walk_items():
    """46 items. Y has no events."""
    titles = {item: f"Green tea {item}" for item in TEAS}
    titles |= {item: f"Leather bag {item}" for item in BAGS}
    titles |= dict.fromkeys(ODD_IDS, "Odd thing") | {"Y": "Yellow umbrella"}
    return pl.DataFrame({"item_id": list(titles), "title": list(titles.values())})


def written(folder, content, name="events.csv"):
    path = folder / name
    if isinstance(content, pl.DataFrame):
        content.write_parquet(path) if name.endswith(".parquet") else content.write_csv(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def forget_settings():
    """Have this process read its variables again, and remember no home's event types."""
    use_event_types(EventTypes())
    for cached in limits, meaning, role_of, lifts_hide:
        cached.cache_clear()


def log_of(folder, content, name="events.csv", **columns):
    return read_events(written(folder, content, name), Layout(columns)).rows


def items_of(folder, content):
    return Items.of_feed(feed_of(read_items(written(folder, content, "items.csv"), Layout()).rows))


def add(home, events=None, items=None, **flags):
    """Import, and return the number of new events."""
    folder = home.path.parent
    log = None if events is None else read_events(written(folder, events), Layout())
    feed = None if items is None else read_items(written(folder, items, "items.csv"), Layout())
    return import_tables(home.archive, log, feed, **flags).events


def archived(home):
    with home.archive.reading() as view:
        return view.scan().collect()


def command(*arguments):
    return [sys.executable, "-m", "intently", *map(str, arguments)]


def intently(*arguments, **variables):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | variables, timeout=200
    )


def in_process(*arguments):
    """As `intently`, for commands that would spend most of their time importing PyTorch."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def refusal(*arguments, **variables):
    """The one line that a failing command prints."""
    result = intently(*arguments, **variables)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    assert len(errors) == 1, result.stderr
    return errors[0]


def _port_range():
    """Each test process has ports to itself, below those that the system gives to connections. The
    system's own choice may be the same twice, or be taken before a server binds it."""
    first = 10_000 + 2_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 11)
    return random.SystemRandom().sample(range(first, first + 2_000), 2_000)


_PORTS = cycle(_port_range())


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError, OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)


@contextmanager
def running(arguments, **options):
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            process.wait(30)


@contextmanager
def redis_server(folder, port, *options):
    arguments = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with running(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
        yield process


def with_store(url, use, home=None, **settings):
    async def run():
        secret = home.archive.contents().secret if home else "secret"
        async with Store.open(url, Settings(**settings), secret) as store:
            return await use(store)

    return asyncio.run(run())


def work(url, home, step):
    async def run():
        async with Sync.open(url, Settings(home=home.path)) as sync:
            await step(sync)

    asyncio.run(run())


def list_request(events, k=10, exclude=(), exclude_seen=True, **given):
    """An engine's request. `query` makes it a search, `similar_to` a list of similar items, and
    `rerank` a re-ranking. All else is a parsed list option."""
    query, like, items = (
        given.pop("query", ""),
        given.pop("similar_to", ""),
        given.pop("rerank", []),
    )
    kind = "rerank" if items else "similar" if like else "search" if query else "recommendations"
    given |= {"k": k, "exclude": exclude, "exclude_seen": exclude_seen}
    options = ListOptions().model_copy(update=given)
    return Request(options, events, kind, query, [like] if like else items)


def shelves(engine, requests):
    plans = (ShelfPlan(engine, request) for request in requests)
    return [plan.finish(engine.score(plan.lists)) for plan in plans]


def working(home, url, **variables):
    arguments = command("worker", "--home", home.path, "--redis", url)
    return running(arguments, env=os.environ | variables)


def children(pid):
    """The command line of each child process, by process id."""
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(maxsplit=2) for line in table.splitlines())
    return {int(child): words for child, parent, words in rows if int(parent) == pid}


class Server(httpx.Client):
    def send_events(self, *events):
        response = self.post("/v1/events", json=list(events))
        assert response.status_code == 200, response.text
        return response.json()

    def listed(self, user_id, **options):
        response = self.get(f"/v1/users/{user_id}/recommendations", params=options)
        assert response.status_code == 200, response.text
        return response.json()

    def events_of(self, user_id):
        return self.get(f"/v1/users/{user_id}/events").json()["events"]


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


@contextmanager
def serving(home, *options, port=None, verb="serve", before=None, **variables):
    port = port or free_port()
    arguments = command(verb, "--home", home.path, "--port", port, *options)
    log = home.path.parent / f"server-{port}.log"
    with (
        log.open("a") as file,
        running(
            arguments, env=os.environ | variables, stdout=file, stderr=file, preexec_fn=before
        ) as process,
        Server(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as server,
    ):
        server.process = server.worker = process
        server.log, server.port = log, port
        eventually(lambda: process.poll() is not None or server.get("/readyz").is_success, 150)
        assert process.poll() is None, log.read_text()
        yield server
