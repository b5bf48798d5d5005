"""Load-test one server process on a trained home, and print its rates and latencies.

    python benchmarks/load.py HOME

The server runs on a copy of the home, on the loopback address. Each request is for another user.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import numpy as np
import uvloop

from intently.home.layout import Home

LENGTH = re.compile(rb"content-length: (\d+)")


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(path, value):
    body = json.dumps(value)
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


async def load(port, requests, connections, seconds):
    """Each connection sends its next request once it has an answer. Returns the latencies."""
    latencies, requests, end = [], itertools.cycle(requests), time.perf_counter() + seconds

    async def client():
        # Plain streams: an HTTP client library would cost more than the server does.
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(LENGTH.search(head)[1]))
            if not head.startswith(b"HTTP/1.1 200") or b'"degraded":true' in body:
                raise RuntimeError(f"A request failed: {head + body}")
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(client() for _ in range(connections)))
    return np.array(latencies)


@contextmanager
def serving(home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(home, Path(folder) / "home")
        command = [sys.executable, "-m", "intently", "serve", "--home", copy, "--port", str(port)]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                if not server.stdout.readline():
                    sys.exit("The server did not start.")
                print(f"Ready after {time.perf_counter() - started:.1f} s.")
                yield port
            finally:
                server.terminate()


def scenarios(home):
    with Home(home).archive.reading() as view:
        log = view.scan().select("user_id", "item_id").drop_nulls().collect()
    rng = random.Random(0)
    users, items = sorted(set(log["user_id"])), log["item_id"].to_list()
    rng.shuffle(users)

    def events(count):
        return [{"user_id": rng.choice(users), "item_id": rng.choice(items)} for _ in range(count)]

    return {
        "list": [get(f"/v1/users/{quote(user, safe='')}/recommendations") for user in users],
        "list for a basket": [
            post("/v1/recommendations", {"history": rng.sample(items, 3)}) for _ in range(5000)
        ],
        "list for a stranger": [get("/v1/users/nobody/recommendations")],
        "post 1 event": [post("/v1/events", events(1)) for _ in range(20_000)],
        "post 100 events": [post("/v1/events", events(100)) for _ in range(1000)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--seconds", type=float, default=4, help="for each row")
    options = parser.parse_args()
    rows = scenarios(options.home)
    with serving(options.home) as port:
        print("| Request | Connections | A second | p50 ms | p90 ms | p99 ms |")
        print("|---|--:|--:|--:|--:|--:|")
        for (name, requests), connections in itertools.product(rows.items(), (1, 32)):
            uvloop.run(load(port, requests[::-1], connections, options.seconds / 10))
            latencies = uvloop.run(load(port, requests, connections, options.seconds))
            spread = " | ".join(f"{ms:.2f}" for ms in np.percentile(latencies, [50, 90, 99]) * 1000)
            print(
                f"| {name} | {connections} | {len(latencies) / options.seconds:,.0f} | {spread} |"
            )


if __name__ == "__main__":
    main()
