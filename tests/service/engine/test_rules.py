"""Filters, boosts, caps and variants, against the obvious way on the scores of every item."""

import copy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.events import NOW, Event
from intently.domain.items import Change, Items
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.schemas.lists import ListOptions
from tests.support import BAGS, TEAS, list_request

IDS = [*TEAS, *BAGS, "new1", "new2"]
values = st.sampled_from(["x", "y", "007", 1, 2.5, 7, "2026-01-02", True])
cells = values | st.lists(values, max_size=3) | st.none()
catalogues = st.fixed_dictionaries(
    dict.fromkeys(
        IDS[::2],
        st.fixed_dictionaries(
            {"a": cells, "b": cells, "available": st.sampled_from([True, True, False])}
        ),
    )
)
tests = values | st.one_of(
    st.dictionaries(st.sampled_from(["in", "not_in"]), st.lists(values, max_size=3), min_size=1),
    st.dictionaries(st.sampled_from(["gt", "gte", "lt", "lte"]), st.integers(0, 8), min_size=1),
)
filters = st.recursive(
    st.dictionaries(st.sampled_from("ab"), tests, max_size=2),
    lambda inner: st.fixed_dictionaries({"any": st.lists(inner, min_size=1, max_size=3)}),
    max_leaves=4,
)


def own_values(item, field):
    cell = item.get(field)
    return [
        repr(value) for value in (cell if isinstance(cell, list) else [cell]) if value is not None
    ]


def passes(item, conditions):
    def holds(field, operator, operand):
        own = own_values(item, field)
        if operator in {"in", "not_in"}:
            return bool(set(own) & set(map(repr, operand))) == (operator == "in")
        numbers = {"1": 1, "2.5": 2.5, "7": 7, "'007'": 7, "'2026-01-02'": 1767312000}
        compare = f"__{operator.replace('te', 'e')}__"
        return any(getattr(float(numbers[v]), compare)(operand) for v in own if v in numbers)

    return all(
        any(passes(item, each) for each in test)
        if field == "any"
        else all(
            holds(field, *each)
            for each in (test if isinstance(test, dict) else {"in": [test]}).items()
        )
        for field, test in conditions.items()
    )


def scored(engine, history=(), **options):
    events = [Event(NOW, item) if isinstance(item, str) else item for item in history]
    return engine.recommend([Request(ListOptions(**options), events)])[0].items


def listed(*arguments, **options):
    return [item.item_id for item in scored(*arguments, **options)]


@given(catalogues, filters, filters, st.integers(1, 3), st.integers(1, 12), st.booleans())
def test_a_list_is_the_best_that_its_rules_allow(bundle, patches, wanted, boosted, cap, k, known):
    engine = Engine(bundle, Items.of_feed({item: {"title": f"tea {item}"} for item in IDS}))
    history = ["A1", "B2"] * known
    scores = {item.item_id: item.score for item in scored(engine, history, k=100)}
    listed(engine, filter=wanted)  # So that the columns exist, and must follow the changes.
    engine.catalogue.apply([Change(item_id, "patch", own) for item_id, own in patches.items()])

    items = engine.catalogue.items.listed
    scores = {i: s * (3 if passes(items[i], boosted) else 1) for i, s in scores.items()}
    found = scored(
        engine,
        history,
        k=k,
        filter=wanted,
        boost=[{"filter": boosted, "factor": 3}],
        max_per={"a": cap},
    )
    chosen, counts = [item.item_id for item in found], Counter()
    assert [item.score for item in found] == pytest.approx([scores[i] for i in chosen], rel=1e-3)
    expected = []
    for item_id in sorted(scores, key=lambda i: (-scores[i], i not in chosen)):
        item, own = items[item_id], set(own_values(items[item_id], "a"))
        if (
            item.get("available", True)
            and passes(item, wanted)
            and all(counts[v] < cap for v in own)
        ):
            expected.append(item_id)
            counts.update(own)
    assert set(chosen) == set(expected[:k])


@pytest.fixture
def engine(shop_bundle, shop):
    return Engine(shop_bundle, copy.deepcopy(shop[1]))


def test_with_a_ranker_a_narrow_filter_gives_the_best_and_leaves_their_scores(engine):
    items = engine.catalogue.items.listed
    history = list(items)[:3]
    (whole,) = engine.recommend([list_request([Event(NOW, i) for i in history], len(items))])
    scores = {item.item_id: item.score for item in whole.items}
    brand = items[list(scores)[-1]]["brand"]
    wanted = [i for i in scores if items[i]["brand"] == brand][:10]
    found = scored(engine, history, filter={"brand": brand})
    assert [item.item_id for item in found] == wanted
    assert [item.score for item in found] == pytest.approx([scores[i] for i in wanted], rel=1e-3)
    last = list(scores)[-1]
    boost = [{"filter": {"item_id": last}, "factor": 1e6}] * 3
    assert listed(engine, history, boost=boost)[0] == last


def test_a_cap_reaches_past_the_first_candidates(engine):
    items = engine.catalogue.items.listed
    brands = {item["brand"] for item in items.values()}
    found = listed(engine, list(items)[:3], k=100, max_per={"brand": 1})
    assert sorted(items[item_id]["brand"] for item_id in found) == sorted(brands)


def test_a_list_shows_one_variant_and_none_of_what_was_seen_or_paged_past(bundle):
    feed = {item: {"group_id": f"{item[0]}{int(item[1:]) % 4}"} for item in [*TEAS, *BAGS]}
    engine = Engine(bundle, Items.of_feed(feed))

    def groups(*history, **options):
        return sorted(feed[item]["group_id"] for item in listed(engine, history, k=40, **options))

    assert groups() == ["A0", "A1", "A2", "A3", "B0", "B1", "B2", "B3"]
    assert groups("A5", Event(NOW, "A6", "dislike"), exclude=["B4"]) == [
        "A0",
        "A3",
        "B1",
        "B2",
        "B3",
    ]
    feed["A9"] = {"group_id": "alone"}
    engine.catalogue.apply([Change("A9", "put", feed["A9"])])
    assert "alone" in groups("A5")
    engine.catalogue.apply([Change("A6", "delete")])
    assert "A2" not in groups(Event(NOW, "A6", "dislike"))


def test_ids_that_look_like_one_number_stay_apart(bundle):
    engine = Engine(bundle, Items.of_feed({"7": {"group_id": "1.1"}, "7.0": {"group_id": "1.10"}}))
    assert (len(listed(engine)), listed(engine, filter={"item_id": "7"})) == (2, ["7"])


def test_dates_compare_as_moments(bundle):
    days = {"A1": "2026-01-01", "A2": "2026-01-02T01:00:00+02:00", "A3": "2026-01-02T00:00:00Z"}
    engine = Engine(bundle, Items.of_feed({item: {"added": day} for item, day in days.items()}))
    assert listed(engine, filter={"added": {"gte": "2026-01-02"}}) == ["A3"]


def test_seen_items_stay_out_beyond_the_window(bundle):
    assert "A1" not in listed(Engine(bundle), ["A1", *BAGS * 10, "A20"], k=100)
