"""Work in slices, with the catalogue changing between them."""

import asyncio
import copy
import gc
import weakref
from itertools import count

import pytest

from intently.domain.events import NOW, Event
from intently.domain.items import Change
from intently.engine.checks import check
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.schemas.lists import ListOptions
from intently.util import slices
from intently.util.slices import in_slices, pause
from tests.support import shelves


@pytest.fixture(autouse=True)
def _every_pause_ends_a_slice(monkeypatch):
    for name in "SLICE_SECONDS", "_BUSY_SECONDS", "_REST_SECONDS":
        monkeypatch.setattr(slices, name, -1)


def test_long_calls_take_turns_and_a_short_one_waits_for_none():
    order = []

    def work(name, steps):
        for _ in range(steps):
            pause()
            order.append(name)
        order.append(name.upper())

    async def scenario():
        calls = (lambda: work("a", 2)), (lambda: work("b", 2)), (lambda: work("c", 0))
        await asyncio.gather(*map(in_slices, calls))

    asyncio.run(scenario())
    assert "".join(order) == "aCbaAbB"


@pytest.mark.parametrize("ending", ["result", "error", "cancelled"])
def test_a_call_is_let_go_of_however_it_ends(ending):
    class Work:
        def __call__(self):
            for _ in range(1_000 if ending == "cancelled" else 1):
                pause()
            return self if ending == "result" else 1 / 0

    async def scenario():
        task = asyncio.create_task(in_slices(work := Work()))
        await asyncio.wait([task], timeout=0 if ending == "cancelled" else None)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or isinstance(
            task.exception() or task.result(), Work | ZeroDivisionError
        )
        return weakref.ref(work)

    reference = asyncio.run(scenario())
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("kind", ["list", "search", "similar", "rerank", "shelves"])
def test_a_list_obeys_its_rules_while_items_come_and_change_at_every_pause(shop, shop_bundle, kind):
    engine = Engine(shop_bundle, copy.deepcopy(shop[1]))
    items, numbers = engine.catalogue.items.listed, count()
    first, *others = list(items)
    boost = [{"filter": {"categories": "Tea"}, "factor": 2}]
    options = ListOptions(k=5, filter={"price": {"lte": 50}}, max_per={"brand": 1}, boost=boost)
    request = Request(options, [Event(NOW, first), Event(NOW, "", "search", items[first]["title"])])
    request = {
        "search": request._replace(kind="search", query=f"{items[first]['title']} backpak"),
        "similar": request._replace(kind="similar", item_ids=[first]),
        "rerank": request._replace(
            kind="rerank", item_ids=[*others, *(f"new{n}" for n in range(2_000))]
        ),
    }.get(kind, request)
    check(Request(ListOptions(filter={"price": {"lte": 50}, "brand": ""})), engine)

    def answered():
        check(request, engine)
        if kind == "shelves":
            return shelves(engine, [request])[0].shelves[0].items
        return engine.recommend([request])[0].items

    async def scenario():
        task = asyncio.create_task(in_slices(answered))
        for turn in count():
            if task.done():
                break
            if turn % 3 == 0:  # More often than a column can read them would never end.
                number = next(numbers)
                engine.catalogue.apply([Change(f"new{number}", "put", items[others[number % 9]])])
            await asyncio.sleep(0)
        return task.result()

    items = [items[item.item_id] for item in asyncio.run(scenario())]
    assert len({item["brand"] for item in items}) == len(items) == 5
    assert max(item["price"] for item in items) <= 50
    assert next(numbers) > 5
