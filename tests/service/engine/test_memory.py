"""What an engine remembers is bounded in bytes."""

import gc
import tracemalloc
import weakref

import pytest

from intently.domain.filters import parse_filter
from intently.domain.items import Change, Items
from intently.engine.engine import Engine
from tests.support import TEAS, list_request

MIB = 2**20


@pytest.fixture
def engine(bundle):
    return Engine(bundle, Items.of_feed({item: {"title": f"tea {item}"} for item in TEAS}))


def growth(step, times):
    tracemalloc.start()
    try:
        for number in range(times):
            step(number)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_filters_with_long_values_do_not_pile_up(engine):
    def request(number):
        engine.recommend(
            [list_request([], filter=parse_filter({"title": f"x{number}" + "x" * 3 * MIB}))]
        )

    assert growth(request, 50) < 70 * MIB


def test_long_queries_do_not_pile_up(engine, monkeypatch):
    monkeypatch.setattr("intently.search.index.words", lambda _: ["tea"])  # To be quick.

    def search(number):
        engine.vocabulary.text_index.blend(f"tea {number}" + " " * MIB)

    assert growth(search, 150) < 100 * MIB


def test_a_column_forgets_the_values_that_items_no_longer_have(engine):
    def patch(number):
        engine.catalogue.apply(
            [Change("A1", "patch", {"note": (note := f"http://{number:050000}")})]
        )
        (answer,) = engine.recommend([list_request([], filter=parse_filter({"note": note}))])
        assert [item.item_id for item in answer.items] == ["A1"]

    assert growth(patch, 150) < 3 * MIB


def test_a_replaced_engine_is_freed_without_a_collection(bundle):
    engine = Engine(bundle, Items.of_feed({item: {"title": "tea"} for item in TEAS}))
    engine.recommend([list_request([], query="teaa", filter=parse_filter({"title": "tea"}))])
    parts = weakref.ref(engine.catalogue), weakref.ref(engine.vocabulary.text_index)
    gc.disable()
    try:
        del engine
        assert [part() for part in parts] == [None, None]
    finally:
        gc.enable()
