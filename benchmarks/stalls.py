"""Send each route its heaviest requests, and print how long they held up a light one.

    python benchmarks/stalls.py HOME

Two server processes share a Redis and a copy of the trained home, on the loopback address. The
heavy requests go to the first. Meanwhile each is asked for one usual list after another, and its
slowest answer is the hold-up. The items need `title`, `categories` and `brand`.
"""

import argparse
import http.client
import json
import multiprocessing
import random
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import traffic

from intently.domain.items import values_of
from intently.home.layout import Home

MOST = 10_000


def send(port, method, path, body=None):
    """The answer's status and content."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()


def probe(port, path, started, stop, slowest):
    """Runs in a process of its own, so that this one's work is not counted as the server's."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        started.wait()
        while not stop.wait(0.01):
            sent = time.perf_counter()
            connection.request("GET", path)
            connection.getresponse().read()
            slowest.value = max(slowest.value, time.perf_counter() - sent)


def held_up(ports, path, action):
    """The action's result and seconds, and each server's slowest light answer in seconds."""
    started, stop = multiprocessing.Barrier(len(ports) + 1), multiprocessing.Event()
    slowest = [multiprocessing.Value("d") for _ in ports]
    probes = [
        multiprocessing.Process(target=probe, args=(port, path, started, stop, value))
        for port, value in zip(ports, slowest, strict=True)
    ]
    for process in probes:
        process.start()
    try:
        started.wait()
        began = time.perf_counter()
        result, seconds = action(), time.perf_counter() - began
        time.sleep(0.3)  # What a request leaves to do counts too.
    finally:
        stop.set()
        for process in probes:
            process.join()
    return result, seconds, [value.value for value in slowest]


def scenarios(home, port, catalogue):
    """Each name's action, which returns HTTP statuses. Later ones build on earlier writes."""
    rng, item_ids = random.Random(0), sorted(catalogue)
    items = [catalogue[item_id] for item_id in item_ids]
    words = [word for item in items for word in item.get("title", "").split()]
    brands = sorted({brand for item in items for brand in values_of(item.get("brand"))})

    def request(method, path, body=None, copies=1):
        content = None if body is None else json.dumps(body, separators=(",", ":")).encode()

        def action():
            with ThreadPoolExecutor(copies) as threads:
                sent = [threads.submit(send, port, method, path, content) for _ in range(copies)]
                return {answer.result()[0] for answer in sent}

        return action

    def text(characters):
        return " ".join(rng.choices(words, k=characters // 3))[:characters]

    def picked(count):
        return rng.choices(item_ids, k=count)

    def searches(count):
        return [{"type": "search", "query": text(1_000)} for _ in range(count)]

    def any_brand():
        return {"any": [{"brand": brand} for brand in rng.choices(brands, k=99)]}

    def until(path, is_done):
        deadline = time.monotonic() + 300
        while not is_done(*(answer := send(port, "GET", path))) and time.monotonic() < deadline:
            time.sleep(0.1)
        return {answer[0]}

    def new_model():
        bundle = home.models.bundle()
        manifest = bundle.manifest.model_copy(update={"version": "newer"})
        home.models.publish(replace(bundle, manifest=manifest))
        return until("/readyz", lambda _, content: b"newer" in content)

    def new_item_file():
        lines = (json.dumps(catalogue[i] | {"item_id": i, "fed": 1}) for i in item_ids)
        (path := home.path.with_name("items.jsonl")).write_text("\n".join(lines))
        command = [*traffic.INTENTLY, "import", "--items", path, "--home", home.path]
        subprocess.run(["nice", *command], check=True, capture_output=True)
        return until("/v1/catalogue", lambda _, content: b'"fed"' in content)

    def job_result():
        body = json.dumps({"kind": "recommend", "users": list(range(2_000)), "k": 100})
        path = f"/v1/jobs/{json.loads(send(port, 'POST', '/v1/jobs', body)[1])['id']}/result"
        return until(path, lambda status, _: status != 409)

    long_history = [{"item_id": item_id} for item_id in picked(900)] + searches(100)
    boosts = [{"filter": any_brand(), "factor": 2} for _ in range(10)]
    costly = {"user_id": "long", "k": 1_000, "max_per": {"brand": 1}, "boost": boosts}
    values = [[f"value-{n}-{m:04}" for m in range(MOST)] for n in range(98)]
    huge_filter = {"any": [{"brand": {"not_in": chunk}} for chunk in values]}
    large = [
        {"item_id": f"large{n}", "large": True, "blob": {"a": "x" * 65_000}} for n in range(1_000)
    ]
    lists, item = "/v1/recommendations", f"/v1/items/{quote(item_ids[0], safe='')}"
    excluded = "&".join(f"exclude={n}" for n in range(4_500))
    return {
        "Nothing": lambda: time.sleep(1) or {"-"},
        "Post 10,000 events of as many users": request(
            "POST",
            "/v1/events",
            [{"user_id": f"s{n}", "item_id": i} for n, i in enumerate(picked(MOST))],
        ),
        "Post 10,000 searches of 1,000 characters": request(
            "POST",
            "/v1/events",
            [e | {"user_id": f"q{n % 100}"} for n, e in enumerate(searches(MOST))],
        ),
        "Post 10,000 events of one user": request(
            "POST", "/v1/events", [event | {"user_id": "long"} for event in long_history * 10]
        ),
        "Get a full history": request("GET", "/v1/users/long/events"),
        "List for a full history, 100 long searches in it": request(
            "GET", "/v1/users/long/recommendations?k=1000"
        ),
        "List for 10,000 steps": request("POST", lists, {"history": picked(MOST)}),
        "List for 10,000 long searches": request("POST", lists, {"history": searches(MOST)}),
        "List with a query string of 60 kB": request(
            "GET", f"/v1/users/long/recommendations?{excluded}"
        ),
        "List with the first filter on a field": request(
            "POST", lists, {"user_id": "long", "filter": {"title": "none"}}
        ),
        "List with 16 MB of filter values": request(
            "POST", lists, {"user_id": "long", "filter": huge_filter}
        ),
        "List with a filter value of 15 MB": request(
            "POST", lists, {"user_id": "long", "filter": {"brand": "x" * 15_000_000}}
        ),
        "List with 8 million values, refused": request("POST", lists, {"history": [1] * 8_000_000}),
        "Shelves of 1,000 with a cap and ten boosts of 99": request("POST", "/v1/intents", costly),
        "64 lists of 1,000 at once": request(
            "POST", lists, {"history": picked(50), "k": 1_000}, copies=64
        ),
        "64 lists for 30 long searches at once": request(
            "POST", lists, {"history": searches(30)}, copies=64
        ),
        "Search of 1,000 characters, with the cap and boosts": request(
            "POST", "/v1/search", costly | {"query": text(1_000)}
        ),
        "Re-rank 10,000 items": request(
            "POST", "/v1/rerank", {"user_id": "long", "items": item_ids[:MOST]}
        ),
        "1,000 similar items with a cap": request(
            "GET", f"{item}/similar?k=1000&max_per=" + quote('{"categories":30}')
        ),
        "Put 10,000 new items": request(
            "PUT", "/v1/items", [rng.choice(items) | {"item_id": f"new{n}"} for n in range(MOST)]
        ),
        "Put 500 items with 20 kB of text": request(
            "PUT",
            "/v1/items",
            [{"item_id": f"wordy{n}", "description": text(20_000)} for n in range(500)],
        ),
        "Put 1,000 items of 64 kB, 250 at a time": lambda: set().union(
            *(request("PUT", "/v1/items", large[n : n + 250])() for n in range(0, 1_000, 250))
        ),
        "List of 1,000 with 64 kB of fields each": request(
            "POST",
            lists,
            {"user_id": "long", "k": 1_000, "filter": {"large": True}, "fields": ["blob"]},
        ),
        "Patch in a title of 60 kB": request("PATCH", item, {"title": text(60_000)}),
        "Get that item": request("GET", item),
        "Delete that item": request("DELETE", item),
        "Get the catalogue": request("GET", "/v1/catalogue"),
        "Get users to try": request("GET", "/v1/users"),
        "Erase a full history": request("DELETE", "/v1/users/long"),
        "Get the OpenAPI document": request("GET", "/openapi.json"),
        "Get the metrics": request("GET", "/metrics"),
        "Run a job and get its 200,000 rows": job_result,
        "Queue a job with 4 MB of filter values": request(
            "POST",
            "/v1/jobs",
            {"kind": "recommend", "users": [1], "filter": {"any": huge_filter["any"][:24]}},
        ),
        "Get the jobs": request("GET", "/v1/jobs"),
        "Get the models": request("GET", "/v1/models"),
        "Take up a new model": new_model,
        "Roll back": request("POST", "/v1/models/rollback"),
        "Take up a new item file": new_item_file,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    parser.add_argument("--only", default="", help="rows whose name matches this pattern")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, traffic.redis_server(*traffic.DURABLE) as url:
        home = Home(shutil.copytree(options.home, Path(folder) / "home"))
        with home.archive.reading() as view:
            catalogue, user_id = view.items().listed, view.scan().head(1).collect()["user_id"][0]
        light = f"/v1/users/{quote(user_id, safe='')}/recommendations"
        with (
            traffic.serving(home.path, "--redis", url) as first,
            traffic.serving(home.path, "--redis", url) as second,
            traffic.working(home.path, url),
        ):
            print("| Request | Status | Takes, s | Holds up a list, ms | On another process, ms |")
            print("|---|---|--:|--:|--:|")
            for name, action in scenarios(home, first.port, catalogue).items():
                if re.search(options.only, name):
                    statuses, seconds, slowest = held_up([first.port, second.port], light, action)
                    cells = [name, ", ".join(map(str, statuses)), f"{seconds:.2f}"]
                    cells += [f"{1000 * longest:,.0f}" for longest in slowest]
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
