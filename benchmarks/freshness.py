"""How soon a post reaches the live statistics of every server process.

    python benchmarks/freshness.py HOME [--workers 2]

Each round posts new users' events for the item that leads the trending list. It ends when twenty
new connections in a row have seen that item's score rise.
"""

import argparse
import random
import time
from pathlib import Path

import httpx
import numpy as np
from load import serving

ROUNDS, USERS, CONNECTIONS = 20, 20, 20


def leader(client):
    answer = client.get("/v1/users/nobody/recommendations?k=1", headers={"Connection": "close"})
    return answer.raise_for_status().json()["items"][0]


def delay(client, number):
    """The seconds from a post's answer to the last list that had not changed."""
    before = leader(client)
    events = [{"user_id": f"fan-{number}-{n}", "item_id": before["item_id"]} for n in range(USERS)]
    client.post("/v1/events", json=events).raise_for_status()
    posted = stale = time.perf_counter()
    changed = 0
    while changed < CONNECTIONS:
        changed += 1
        if leader(client) == before:
            changed, stale = 0, time.perf_counter()
            time.sleep(0.01)
    return stale - posted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    options, delays = parser.parse_args(), []
    with (
        serving(options.home, "--workers", options.workers) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}") as client,
    ):
        for number in range(ROUNDS):
            delays.append(delay(client, number))
            time.sleep(random.random())  # Or each post would meet the worker's round at one point.
    print(f"Median {np.median(delays):.2f} s, slowest {max(delays):.2f} s")


if __name__ == "__main__":
    main()
