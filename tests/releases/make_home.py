"""Make the pinned home of a format version, with the release that writes that format.

    python tests/releases/make_home.py tests/releases/format-1

The data is generated. Only commands and routes are used, so that any release can run this.
"""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl

from intently_training.data.shop import generate_shop

INTENTLY = [sys.executable, "-m", "intently"]
SETTINGS = "model.width=16", "fit.epochs=8", "ranker.must_help=false", "ranker.neighbours=16"
START = 1_790_000_000
"""Where the generated log ends and the posts begin, in seconds."""
POSTERS = ["ann", "ann-cookie", "ben", "ben-cookie", "cat", "erased", "erased-late", "undone"]


def write_files(folder):
    """A shop of two departments. Returns its item ids."""
    events, items = generate_shop(visitors=2_000, until=START)
    items = items.filter(pl.col("categories").str.contains("^(Tea|Bags)"))
    item_ids = items["item_id"].to_list()
    events = events.filter(pl.col("item_id").is_in(item_ids) | pl.col("query").str.contains("tea"))
    events = events.with_columns(
        event_id=pl.when(pl.col("type") == "purchase").then(pl.format("e{}", pl.row_index()))
    )
    events.write_csv(folder / "events.csv")
    items.write_csv(folder / "items-before.csv")
    items.head(-3).with_columns(pl.col("price") + 1).write_csv(folder / "items.csv")
    untimed = (f"visitor-{n % 7},{item_ids[n * n % 11]}\n" for n in range(40))
    (folder / "untimed.csv").write_text("user_id,item_id\n" + "".join(untimed))
    invoices = (
        f"{100 + n // 3},{item_ids[5 * n]},{1 + n % 2},2026-09-{1 + n // 3:02} 10:00,2.5,c{n % 2}\n"
        for n in range(0, 30, 2)
    )
    header = "InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID\n"
    (folder / "invoices.csv").write_text(header + "".join(invoices))
    (folder / "undone.csv").write_text(f"user_id,item_id,timestamp\nundone,{item_ids[0]},{START}\n")
    return item_ids


def run(*arguments):
    subprocess.run([*INTENTLY, *map(str, arguments)], check=True)


@contextmanager
def serving(home):
    """Yields a client and the process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    hooks = {"response": [httpx.Response.raise_for_status]}
    with (
        subprocess.Popen([*INTENTLY, "serve", "--home", home, "--port", str(port)]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", event_hooks=hooks) as client,
    ):
        try:
            settle(client)
            yield client, process
        finally:
            process.terminate()


def settle(client):
    """Wait until the server is ready and has archived every post."""
    for _ in range(600):
        with suppress(httpx.HTTPError):
            health = client.get("/readyz").json()
            if (health["status"], health["backlog"]) == ("ok", 0):
                return time.sleep(2)  # An erasure can lead to others.
        time.sleep(0.1)
    sys.exit("The server did not settle.")


def post_visit(client, user, leaver, item_ids, start):
    """A visitor who logs in as `user`, and a `leaver` who is erased."""
    cookie = f"{user}-cookie"
    events = [
        {"anonymous_id": cookie, "item_id": item_ids[0], "timestamp": start},
        {"anonymous_id": cookie, "item_id": item_ids[1], "timestamp": start + 10},
        {"anonymous_id": cookie, "user_id": user, "type": "identify", "timestamp": start + 20},
        {"user_id": user, "item_id": item_ids[2], "type": "purchase", "event_id": "p", "value": 9},
        {"user_id": user, "item_id": item_ids[3], "type": "dislike"},
        {"user_id": user, "item_id": item_ids[4], "type": "impression"},
        {"anonymous_id": cookie, "item_id": item_ids[5]},
        {"user_id": "cat", "type": "search", "query": f"green tea for {user}"},
        {"user_id": leaver, "item_id": item_ids[6], "timestamp": start},
    ]
    for event in events:
        client.post("/v1/events", json=event)
    client.delete(f"/v1/users/{leaver}")


def fill(home, files, item_ids):
    settings = [f"--set={setting}" for setting in SETTINGS]
    run("import", files / "events.csv", "--items", files / "items-before.csv", "--home", home)
    for name in "untimed.csv", "invoices.csv":
        run("import", files / name, "--home", home)
    run("train", "--items", files / "items.csv", "--home", home, *settings)
    run("import", files / "undone.csv", "--home", home)
    with serving(home) as (client, process):
        run("imports", "undo", 5, "--home", home)
        client.put("/v1/items", json={"item_id": "new", "title": "Green Tea", "price": 4.5})
        client.patch(f"/v1/items/{item_ids[10]}", json={"available": False})
        client.delete(f"/v1/items/{item_ids[11]}")
        post_visit(client, "ann", "erased", item_ids[20:], START)
        settle(client)
        with (home / "archive" / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # What follows stays in Redis's files alone.
            client.patch(f"/v1/items/{item_ids[12]}", json={"price": 1.25, "campaign": "spring"})
            post_visit(client, "ben", "erased-late", item_ids[200:], START + 100)
            client.delete("/v1/users/visitor-3")
            process.kill()
            time.sleep(3)  # Its server process and its Redis follow it.


def observe(home, item_ids):
    """What the release finds in the home."""
    users = [*POSTERS, "c0", "c1", *(f"visitor-{n}" for n in range(40))]
    with serving(home) as (client, _):
        histories = {
            user: client.get(f"/v1/users/{user}/events").json()["events"] for user in users
        }
        requests = [
            {"user_id": user, "exclude": ["new"]}
            for user, events in histories.items()
            if events and not any(event["query"] for event in events)
        ]
        requests += [request | {"exclude_seen": False} for request in requests[:4]]
        requests += [request | {"filter": {"price": {"lte": 20}}} for request in requests[:4]]
        lists = [
            {"request": request, "scores": {item["item_id"]: item["score"] for item in answer}}
            for request in requests
            for answer in [client.post("/v1/recommendations", json=request).json()["items"]]
        ]
        changed = "new", item_ids[0], item_ids[10], item_ids[12], item_ids[-1]
        expected = {
            "model": client.get("/readyz").json()["model"],
            "items": [client.get(f"/v1/items/{item_id}").json() for item_id in changed],
            "deleted": item_ids[11],
            "available": client.get("/v1/catalogue").json()["available"],
            "lists": lists,
            "histories": {
                user: [{name: v for name, v in event.items() if v is not None} for event in events]
                for user, events in histories.items()
            },
        }
    run("export", "--home", home, "-o", home.with_name("export.parquet"))
    return expected


def main(out):
    os.environ["INTENTLY_HISTORY_DAYS"] = "36500"  # So that Redis's files never go stale.
    out.mkdir()
    with tempfile.TemporaryDirectory() as name:
        home, files, copy = (Path(name) / part for part in ("home", "files", "copy"))
        files.mkdir()
        fill(home, files, item_ids := write_files(files))
        (home / "redis" / "redis.log").unlink()
        expected = observe(shutil.copytree(home, copy), item_ids)
        with tarfile.open(out / "home.tar.xz", "w:xz") as archive:
            for path in home, files, home.with_name("export.parquet"):
                archive.add(path, path.name)
    (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
