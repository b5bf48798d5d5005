"""No request holds up the others. Work is counted in function calls between turns of the loop."""

import asyncio
import gc
import json
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest

from intently.api.app import create_app
from intently.api.live import Live
from intently.config.settings import Settings
from intently.domain.items import Change
from intently.errors import StoreError
from tests.support import TEAS, with_store

MOST_CALLS = 50_000
"""A few tens of milliseconds' worth."""


@asynccontextmanager
async def in_this_process(home, redis_url):
    app = create_app(Settings(home=home.path, log_requests=False), redis_url, 0)
    async with app.router.lifespan_context(app) as state:

        async def with_state(scope, receive, send):
            await app(scope | {"state": state}, receive, send)

        transport = httpx.ASGITransport(with_state)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            yield client


@pytest.fixture(autouse=True)
def _restored_interpreter():
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    yield
    sys.setswitchinterval(interval)
    gc.set_threshold(*thresholds)
    gc.unfreeze()


async def longest_turn(*requests):
    """The most calls in one turn of the loop while the requests run, and their answers."""
    calls = longest = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in {"call", "c_call"}

    running = asyncio.gather(*requests)
    sys.setprofile(count)
    try:
        while not running.done():
            await asyncio.sleep(0)
            calls, longest = 0, max(longest, calls)
    finally:
        sys.setprofile(None)
    return longest, running.result()


def new_items(count):
    return [
        {
            "item_id": f"new{n}",
            "title": f"Green tea {n}",
            "brand": n % 500,
            "tags": [*range(n, n + 9)],
        }
        for n in range(count)
    ]


def heavy_lists():
    any_brand = [{"any": [{"brand": n + first} for n in range(99)]} for first in range(10)]
    boosts = [{"filter": conditions, "factor": 2} for conditions in any_brand]
    values = [{"brand": {"not_in": [f"v{n}-{m}" for m in range(1_000)]}} for n in range(20)]
    searches = [{"type": "search", "query": f"green tea {n} bag leather " * 30} for n in range(60)]
    user = {"history": [*TEAS[:3], "B1"]}
    return {
        "first filter": ("recommendations", user | {"filter": {"tags": 5}}, 1),
        "shelves": ("intents", user | {"k": 1_000, "max_per": {"brand": 1}, "boost": boosts}, 1),
        "filter values": ("recommendations", user | {"filter": {"any": values}}, 1),
        "steps": ("recommendations", {"history": TEAS * 200}, 1),
        "searches": ("recommendations", {"history": searches}, 1),
        "fields": ("recommendations", user | {"k": 1_000, "fields": ["title", "tags"] * 20}, 1),
        "many at once": ("recommendations", user | {"k": 1_000}, 16),
    }


@pytest.mark.slow
def test_heavy_lists_take_turns_with_other_requests(home, redis_url):
    async def scenario():
        longest = {}
        async with in_this_process(home, redis_url) as client:
            await client.put("/v1/items", json=new_items(1_500))
            for name, (route, body, copies) in heavy_lists().items():
                content = json.dumps(body)
                posts = (client.post(f"/v1/{route}", content=content) for _ in range(copies))
                longest[name], answers = await longest_turn(*posts)
                assert {answer.status_code for answer in answers} == {200}
        return longest

    assert {name: n for name, n in asyncio.run(scenario()).items() if n > MOST_CALLS} == {}


def test_a_large_put_takes_turns_in_each_process_and_counts_at_once(home, redis_url):
    async def scenario():
        async with (
            in_this_process(home, redis_url) as writer,
            in_this_process(home, redis_url) as other,
        ):
            longest, _ = await longest_turn(writer.put("/v1/items", json=new_items(400)))
            return longest, (await other.get("/v1/catalogue")).json()["fields"]["brand"]

    longest, branded = asyncio.run(scenario())
    assert (longest < MOST_CALLS, branded) == (True, 400)


def test_a_large_post_takes_turns_and_its_login_takes_all_that_came_before(home, redis_url):
    login = {"user_id": "known", "anonymous_id": "cookie", "type": "identify", "timestamp": 2_000}
    others = [{"user_id": f"other{n}", "item_id": "A1"} for n in range(6_000)]
    earlier = {"anonymous_id": "cookie", "item_id": "A2", "timestamp": 1_000}

    async def scenario():
        async with in_this_process(home, redis_url) as client:
            posted = client.post("/v1/events", content=json.dumps([login, *others, earlier]))
            longest, (receipt,) = await longest_turn(posted)
            return longest, receipt.json(), (await client.get("/v1/users/known/events")).json()

    longest, receipt, history = asyncio.run(scenario())
    assert (longest < MOST_CALLS, receipt["accepted"]) == (True, 6_002)
    assert [event["item_id"] for event in history["events"]] == ["A2", None]


def test_a_large_body_and_a_streamed_answer_are_what_small_ones_would_be(home, redis_url):
    odd = {"text": 'a"],{\\ 日本' * 100, "nested": {"list": [1, 2.5, None, [], {}]}}
    items = [item | odd for item in new_items(150)]

    async def scenario():
        async with in_this_process(home, redis_url) as client:
            await client.put("/v1/items", content=f" {json.dumps(items, indent=1)}\n")
            body = {"history": ["A1"], "k": 150, "fields": [*odd], "filter": {"brand": {"gte": 0}}}
            return [
                await client.post(f"/v1/{r}", json=body) for r in ("recommendations", "intents")
            ]

    listed, shelved = (answer.json() for answer in asyncio.run(scenario()))
    for found in listed["items"], shelved["intents"][0]["items"]:
        assert [item["fields"] for item in found] == [odd] * 150


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/search", '{"history": [' + "1," * 1_000_000 + "1]}", "INTENTLY_MAX_BODY_VALUES"),
        ("/v1/events", "[" + '{"item_id": 1},' * 10_000, "Invalid JSON"),
        ("/v1/events", "[" * 100_000 + "]" * 100_000, "Invalid JSON"),
        ("/v1/events", " " * 100_000, "Invalid JSON"),
        ("/v1/jobs", json.dumps({"kind": "recommend", "filter": {"title": "x" * 2**22}}), "limit"),
    ],
    ids=["values", "unfinished", "deep", "blank", "job"],
)
def test_a_large_body_that_is_unsound_or_too_costly_is_refused(server, path, body, words):
    answer = server.post(path, content=body)
    assert (answer.status_code, words in answer.text) == (422, True)


def test_models_load_from_the_home_alone_while_redis_is_down(home, bundle, redis_url, monkeypatch):
    async def down(*_):
        raise StoreError("Redis is down.")

    async def refreshed_in_an_outage(live, store):
        with monkeypatch.context() as patch:
            patch.setattr(store.changes, "after", down)
            assert await asyncio.gather(live.refresh(), return_exceptions=True) == [None]

    async def scenario(store):
        version = await store.changes.append([Change("A1", "patch", {"available": False})], 0)
        live = Live(home, store, Settings(home=home.path))
        await refreshed_in_an_outage(live, store)
        assert live.engine.catalogue.item("A1")["available"]
        await live.catch_up(version)
        assert not live.engine.catalogue.item("A1")["available"]

        manifest = bundle.manifest.model_copy(update={"version": "newer"})
        home.models.publish(replace(bundle, manifest=manifest))
        await refreshed_in_an_outage(live, store)
        assert (live.engine.version, live.engine.catalogue.item("A1")["available"]) == (
            "newer",
            False,
        )

    with_store(redis_url, scenario, home)
