"""Kill intently's processes at random moments under write load, and count what is lost.

    python benchmarks/faults.py [--kills 100]

It generates a small shop in a temporary home, and kills only processes that it started.
"""

import argparse
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import polars as pl
from accuracy import intently

from intently.bundle.manifest import verify
from intently.home.layout import Home
from intently_training.data.shop import generate_shop

CHILDREN = {"Redis": "redis-server", "server process": "spawn_main", "trainer": "intently job"}
SUPERVISOR = "server with its worker"


def until(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    sys.exit("The service did not recover within a minute.")


def child(parent, words):
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(maxsplit=2) for line in table.splitlines())
    return next((int(pid) for pid, up, args in rows if int(up) == parent and words in args), None)


def write(client, item, acknowledged, stop):
    """Each batch is sent again until it is acknowledged."""
    while not stop.wait(0.01):
        numbers = range(len(acknowledged), len(acknowledged) + 5)
        batch = [{"user_id": f"w{n % 500}", "item_id": item, "event_id": n} for n in numbers]
        until(lambda batch=batch: client.post("/v1/events", json=batch).is_success)
        acknowledged += map(str, numbers)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    kills, rng, counts = parser.parse_args().kills, random.Random(0), Counter()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=2)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as thread:
        events, _ = generate_shop(visitors=100)
        events.write_csv(Path(name) / "events.csv")
        home, acknowledged, stop = Home(Path(name) / "home"), [], threading.Event()
        intently("train", Path(name) / "events.csv", "--home", home.path, "--set", "fit.epochs=1")
        serve = [
            sys.executable,
            "-m",
            "intently",
            "serve",
            "--home",
            home.path,
            "--port",
            str(port),
        ]

        def start():
            return subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        server = start()
        writing = thread.submit(
            write, client, events["item_id"].drop_nulls()[0], acknowledged, stop
        )
        try:
            for victim in rng.choices([*CHILDREN, SUPERVISOR], (3, 3, 1, 3), k=kills):
                until(lambda count=len(acknowledged): len(acknowledged) > count + 20)  # noqa: B008
                if victim == "trainer":
                    until(lambda: client.post("/v1/jobs", json={"kind": "train"}).is_success)
                pid = server.pid
                if victim != SUPERVISOR:
                    pid = until(lambda pid=pid, victim=victim: child(pid, CHILDREN[victim]))
                time.sleep(rng.uniform(0, 8 if victim == "trainer" else 0.6))
                if victim != SUPERVISOR and child(server.pid, CHILDREN[victim]) != pid:
                    counts["trainer that had finished"] += 1
                    continue
                os.kill(pid, signal.SIGKILL)
                counts[victim] += 1
                if victim == SUPERVISOR:
                    server.wait()
                    until(lambda: not is_listening())
                    server = start()
            stop.set()
            writing.result()
            until(lambda: client.get("/healthz").json()["status"] == "ok")
        finally:
            stop.set()
            server.terminate()
            server.wait()
        with home.archive.reading() as view:
            archived = Counter(
                view.scan().select(pl.col("event_id").drop_nulls()).collect().to_series()
            )
        bundles = [verify(home.models.folder / each.version) for each in home.models.manifests()]
    print(f"Killed: {dict(counts)}. Whole bundles: {len(bundles)}.")
    lost, doubled = set(acknowledged) - set(archived), archived.total() - len(archived)
    print(f"Of {len(acknowledged):,} acknowledged events, {len(lost)} lost and {doubled} doubled.")
    sys.exit(bool(lost or doubled))


if __name__ == "__main__":
    main()
