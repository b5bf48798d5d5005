"""intently beside its peers. Each row measures both sides, one after the other.

    python benchmarks/speed.py DATA/beauty WORK [--rectools PYTHON] [--only lists,events]

WORK keeps the trained homes and the generated logs for the next run. It needs Linux and two cores:
a server has the first to itself, and Redis and the load share the second.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import resource
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import polars as pl
import redis
from accuracy import scored, split
from generated import twelve_bytes
from growth import grown
from traffic import (
    DURABLE,
    INTENTLY,
    closed_loop,
    free_port,
    get,
    is_good,
    memory_of,
    on_schedule,
    post,
    redis_server,
    running,
    serving,
    timed,
)

from intently.config.settings import Settings
from intently.domain.events import NOW, Event
from intently.domain.filters import parse_filter
from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.engine.retrieval import SEARCH_DEPTH, Search, best_eligible
from intently.home.layout import Home
from intently.schemas.lists import ListOptions
from intently.store.histories import Histories
from intently.store.posting import Poster
from intently.store.store import Store

HERE, SECONDS = Path(__file__).parent, 6
CORES = sorted(os.sched_getaffinity(0))
SERVER, OTHERS = CORES[0], CORES[-1]
KEPT_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "2000000000", "MALLOC_MMAP_THRESHOLD_": "2000000000"}
"""intently tells glibc this by itself, and it nearly halves RecTools' time too."""


def row(what, ours, theirs, ratio=None):
    print(f"| {what} | {ours} | {theirs} | {'' if ratio is None else f'{ratio:.2f}'} |", flush=True)


def trained(ranker):
    if not (home := options.work / f"home-{ranker}").exists():
        files = options.data / "events.csv", "--items", options.data / "items.csv"
        timed(*INTENTLY, "train", *files, "--home", home, "--set", f"ranker.enabled={ranker}")
    return home


def for_each_user(home, query=dict):
    with Home(home).archive.reading() as view:
        users = view.scan().select("user_id").unique().collect().to_series().sort()
    users = users.sample(min(len(users), 20_000), seed=0, shuffle=True)
    return [get(f"/v1/users/{quote(u)}/recommendations?{urlencode(query())}") for u in users]


@contextmanager
def on_one_core(home, obvious=False):
    with redis_server(core=OTHERS) as url:
        command = [sys.executable, HERE / "obvious.py", home, url, port := free_port()]
        theirs = running(command, port, SERVER, "/docs")
        with theirs if obvious else serving(home, "--redis", url, core=SERVER) as server:
            os.sched_setaffinity(0, {OTHERS})
            yield server
            os.sched_setaffinity(0, CORES)


def rate(server, requests, seconds=SECONDS):
    closed_loop(server.port, requests[::-1], 32, 1)
    return len(closed_loop(server.port, requests, 32, seconds)) / seconds


def lists():
    """The servers take turns, and each figure is the median of its five."""
    requests, found = for_each_user(trained(True)), {}
    kinds = ("obvious", False), ("Lists", True), ("Lists with no ranker", False)
    with ExitStack() as stack:
        servers = {
            n: stack.enter_context(on_one_core(trained(r), n == "obvious")) for n, r in kinds
        }
        for _, (name, server) in itertools.product(range(5), servers.items()):
            requests = requests[3_000:] + requests[:3_000]
            peak = len(closed_loop(server.port, requests, 32, 2)) / 2
            lone = np.median(closed_loop(server.port, requests, 1, 0.7))
            paced = [ms for ms, _ in on_schedule(server.port, requests, peak / 2, 2)]
            found.setdefault(name, []).append((peak, lone, np.percentile(paced, 99)))
    found = {name: np.median(own, axis=0) for name, own in found.items()}
    peak, lone, p99 = found.pop("obvious")
    for name, own in found.items():
        row(f"{name}, a second", f"{own[0]:,.0f}", f"{peak:,.0f}", own[0] / peak)
        row(f"{name}, lone median", f"{own[1]:.2f} ms", f"{lone:.2f} ms", lone / own[1])
        row(f"{name}, p99 at half its peak", f"{own[2]:.1f} ms", f"{p99:.1f} ms")


def overload():
    requests = for_each_user(trained(True))
    with on_one_core(trained(True)) as server:
        peak, before = rate(server, requests, 3), memory_of(server.pid)
        probes = [*requests[:999], get("/healthz")]
        results = on_schedule(server.port, probes, 5 * peak, SECONDS, connections=900)
        during, after = memory_of(server.pid), rate(server, requests, 3)
    kinds = {"Lists": b'"items"', "Refusals": b"retry-after", "Health checks": b'"backlog"'}
    print(f"Offered {5 * peak:,.0f} a second, of which {len(results) / SECONDS:,.0f} were sent.")
    for name, mark in kinds.items():
        own = [ms for ms, answer in results if mark in answer]
        print(f"{name}: {len(own) / SECONDS:,.0f} a second, p99 {np.percentile(own, 99):.0f} ms.")
    others = sum(not is_good(answer) and b"retry-after" not in answer for _, answer in results)
    print(f"Fallbacks and other errors: {others:,} of {len(results):,}.")
    print(f"Memory {before:.2f} GiB, then {during:.2f}. Peak {peak:,.0f}, afterwards {after:,.0f}.")


def million():
    """On generated logs, which differ only in size."""
    rates = {}
    for events, items in (240_000, 12_000), options.large:
        home = grown(options.work, events, items)
        with Home(home).archive.reading() as view:
            log, catalogue = view.scan().head(500_000).collect(), view.items()
        kinds = sorted({item["categories"] for item in catalogue.listed.values()})[-10:]
        filters = {
            "no filter": dict,
            "1 item in 100": lambda own=kinds: {"categories": random.choice(own)},
            "1 in 10": lambda own=kinds: {"categories": {"in": own}},
            "half": lambda: {"price": {"lte": 20}},
        }
        with on_one_core(home) as server:
            for name, make in filters.items():
                requests = for_each_user(home, lambda own=make: {"filter": json.dumps(own())})
                rates.setdefault(name, []).append(rate(server, requests, 3))
    bundle = Home(home).models.bundle()
    engine = Engine(bundle, catalogue)
    model, users = engine.model, [events for _, events in histories(log)][::100][:200]
    lists = [engine.start(Request(ListOptions(), events)) for events in users]
    for name, make in filters.items():
        recalls = []
        for pending in lists:
            eligible = model.index.eligible(parse_filter(make()), True)
            (intents, _), excluded = model.encode([pending.steps]), pending.builder.excluded
            (found,) = model.search([Search(intents[0], SEARCH_DEPTH, eligible, excluded)])
            (logits,) = model.vectors.embeddings.best_products(intents, eligible.rows)
            recalls.append(np.isin(best_eligible(eligible.rows, logits, 10, excluded), found))
        small, large = rates[name]
        ours = f"{large:,.0f} a second, {np.mean(recalls):.1%} of the exact ten"
        row(f"{items:,} items, {name}", ours, f"{small:,.0f} at 12,000", large / small)


def events():
    """Redis alone is sent the very commands that intently would send, packed beforehand."""
    rng, commands, packer = random.Random(0), [], redis.Connection()
    log = pl.read_csv(options.data / "events.csv", infer_schema=False)
    users, items = log["user_id"].unique().sort().to_list(), log["item_id"].to_list()
    batches = [[(rng.choice(users), rng.choice(items)) for _ in range(100)] for _ in range(2_500)]

    class Recorder:
        async def run(self, lua, calls, replicated):
            self.lua = lua
            whole = [("EVALSHA", lua.sha, len(keys), *keys, *values) for keys, values in calls]
            commands.extend(packer.pack_commands(whole))
            return [[len(keys), 0] for keys, _ in calls]

    async def record():
        for batch in batches:
            await poster((user, Event(NOW, item)) for user, item in batch)

    recorder = Recorder()
    poster = Poster(recorder, Histories(recorder, Settings()), Settings(), "secret")
    asyncio.run(record())
    requests = [post("/v1/events", [{"user_id": u, "item_id": i} for u, i in b]) for b in batches]
    home = shutil.copytree(trained(True), options.work / "posted", dirs_exist_ok=True)
    with redis_server(*DURABLE) as url, serving(home, "--redis", url):
        redis.from_url(url).script_load(recorder.lua.source)
        (piped := options.work / "commands").write_bytes(b"".join(commands))
        seconds, _, said = timed("redis-cli", "-u", url, "--pipe", stdin=piped.open())
        assert "errors: 0" in said, said
    with serving(home) as server:  # With its durable Redis, and the worker archiving.
        ours, theirs = 100 * rate(server, requests), 100 * len(batches) / seconds
    shutil.rmtree(home)
    row("Events a second, in batches of 100", f"{ours:,.0f}", f"{theirs:,.0f}", ours / theirs)


def rectools(epochs, **variables):
    """Its times, and its lists."""
    work, environment = options.work, os.environ | KEPT_MEMORY | variables
    files = work / "train.csv", work / "given.csv", work / "theirs.csv"
    said = timed(options.rectools, HERE / "rectools_peer.py", *files, epochs, env=environment)[2]
    lists = pl.read_csv(files[2], infer_schema=False).cast({"rank": int})
    return json.loads(said.splitlines()[-1]), lists


def training():
    """On one thread each, in seconds of CPU, and from ids alone."""

    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    targets, work, start = split(options.data, options.work), options.work, cpu()
    theirs, their_seconds = scored(rectools(26, **one_thread)[1], targets)["NDCG@10"], cpu() - start
    quick = "--set", "fit.epochs=1", "--set", "ranker.fit.epochs=3"
    for name, settings in ("quick", quick), ("default", ()):
        home, start = ("--home", work / "quick"), cpu()
        timed(*INTENTLY, "train", work / "train.csv", *home, *settings, env=os.environ | one_thread)
        seconds = cpu() - start
        timed(*INTENTLY, "recommend", work / "given.csv", *home, "-o", work / "ours.parquet")
        ours = scored(pl.read_parquet(work / "ours.parquet"), targets)["NDCG@10"]
        both = f"{ours:.4f} in {seconds:,.0f} s", f"{theirs:.4f} in {their_seconds:,.0f} s"
        row(f"Training, {name}: NDCG@10", *both, their_seconds / seconds)
        shutil.rmtree(work / "quick")


def batch():
    """Whole programs, from a log to a file. RecTools' model is already in memory."""
    split(options.data, work := options.work)
    times, _ = rectools(1)
    for name, ranker in ("Batch output", True), ("Batch output with no ranker", False):
        files = work / "given.csv", "-o", work / "ours.csv"
        ours = timed(*INTENTLY, "recommend", *files, "--home", trained(ranker))[0]
        theirs = f"{times['recommend']:.1f} s, of which {times['call']:.1f} s in `recommend`"
        row(name, f"{ours:.1f} s", theirs, times["recommend"] / ours)


def memory():
    users, item_ids = twelve_bytes("u", np.arange(1_000_000)), twelve_bytes("i", np.arange(20))
    own = [Event(1_790_000_000_000_000 + 10**8 * n, item) for n, item in enumerate(item_ids)]

    async def fill(url):
        async with Store.open(url, Settings(), "secret") as store:
            await store.histories.edit(users, lambda *_: own, users_per_read=500)

    with redis_server() as url:
        asyncio.run(fill(url))
        used = redis.from_url(url).info("memory")["used_memory"] / 2**30
    row("Redis, 1M users of 20 events", f"{used:.2f} GiB", "0.8 GiB, published", 0.8 / used)


def starting():
    with serving(shutil.copytree(trained(True), options.work / "started")) as server:
        row("`serve`, until ready with an empty Redis filled", f"{server.seconds:.1f} s", "")
    with serving(options.work / "started") as server:
        row("`serve`, started again", f"{server.seconds:.1f} s", "")
    shutil.rmtree(options.work / "started")
    row("`--help`", f"{timed(*INTENTLY, '--help')[0]:.2f} s", "")


ROWS = [lists, million, events, training, batch, memory, starting, overload]
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path, help="with Beauty's events.csv and items.csv")
parser.add_argument("work", type=Path)
parser.add_argument("--rectools", help="a Python that has rectools[torch], for training and batch")
parser.add_argument("--only", default="", help=",".join(each.__name__ for each in ROWS))
parser.add_argument(
    "--large", type=int, nargs=2, default=(10**7, 10**6), metavar=("EVENTS", "ITEMS")
)
options = parser.parse_args()
options.work.mkdir(exist_ok=True)
print("| What | intently | Peer | Ratio |\n|---|--:|--:|--:|")
for each in ROWS:
    is_wanted = re.search(options.only.replace(",", "|"), each.__name__)
    if is_wanted and (options.rectools or each not in {training, batch}):
        each()
