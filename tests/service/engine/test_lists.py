"""New items, searches, similar items, re-ranking, shelves and reasons."""

import copy

import numpy as np
import pytest

from intently.domain.events import DAY, NOW, Event
from intently.domain.filters import parse_filter
from intently.domain.items import Change
from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.engine.features.candidate import decayed_repeats
from tests.support import BAGS, TEAS, items_of, list_request, shelves, walk_items


@pytest.fixture
def engine(shop_bundle, shop):
    return Engine(shop_bundle, copy.deepcopy(shop[1]))


@pytest.fixture
def walker(bundle, tmp_path):
    return Engine(bundle, items_of(tmp_path, walk_items()))


def viewed(*items):
    return [Event(NOW, item) for item in items]


def named(engine, *parts):
    return [i for i in engine.catalogue.items.listed if all(part in i for part in parts)]


def listed(engine, *history, **options):
    return [
        item.item_id
        for item in engine.recommend([list_request(viewed(*history), **options)])[0].items
    ]


def put(engine, **titles):
    engine.catalogue.apply([Change(item_id, "put", {"title": t}) for item_id, t in titles.items()])


def test_a_new_item_is_recommended_where_it_fits_and_informs_a_history(engine):
    backpacks = named(engine, "backpack")
    fields = engine.catalogue.items.listed[backpacks[0]]
    engine.catalogue.apply([Change("new", "put", fields | {"title": f"{fields['title']} II"})])
    assert "new" in listed(engine, *backpacks[:2], k=20)
    assert "new" not in listed(engine, *named(engine, "tent")[:2], k=20)
    assert sum("backpack" in item for item in listed(engine, "new")) >= 5


def test_a_new_item_like_no_other_is_offered_but_says_nothing_of_taste(walker):
    put(walker, odd="zzz")
    assert "odd" in listed(walker, "A1", k=100)
    assert walker.recommend([list_request(viewed("odd"))])[0].strategy == "trending"


def test_relevance_comes_before_taste_and_taste_orders_equals(engine):
    matching = named(engine, "leather", "backpack")
    assert set(
        listed(engine, *named(engine, "canvas")[:5], query="leather backpack", k=len(matching))
    ) == set(matching)
    for brand in {engine.catalogue.items.listed[item]["brand"] for item in matching}:
        liked = [i for i in named(engine, brand.split()[0].lower()) if "backpack" not in i][:4]
        found = listed(engine, *liked, query="backpacks", k=3)
        assert brand in {engine.catalogue.items.listed[item]["brand"] for item in found}


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("緑茶", "ja"),
        ("ЧАЙНИК", "ru"),
        ("شاي", "ar"),
        ("creme brulee", "fr"),
        ("umbrelas", "Y"),
        ("umbr", "Y"),
    ],
)
def test_search_finds_any_script_and_forgives_slips(walker, query, wanted):
    put(walker, ja="有機緑茶セット", ru="Чайник белый", ar="شاي أخضر", fr="Crème brûlée")
    assert listed(walker, "B1", query=query) == [wanted]


def test_search_follows_a_changed_title_and_finds_nothing_for_nonsense(walker):
    put(walker, Y="Blue parasol")
    assert listed(walker, query="parasol") == ["Y"]
    assert listed(walker, query="umbrella") == listed(walker, "A1", query="?!") == []


def test_a_title_outranks_a_description(walker):
    walker.catalogue.apply([Change("A2", "patch", {"description": "Drink it under an umbrella"})])
    assert listed(walker, "A1", query="umbrella") == ["Y", "A2"]


def test_a_search_moves_the_list_of_a_model_that_never_met_one(walker):
    search = Event(NOW, "", "search", "leather bags")
    (answer,) = walker.recommend([list_request([search], 5)])
    assert {item.item_id for item in answer.items} < set(BAGS)
    assert answer.items[0].because_query == "leather bags"


def test_similar_items_are_of_the_kind_and_never_the_item(engine):
    tent = named(engine, "tent")[0]
    found = listed(engine, similar_to=tent, k=5)
    assert set(found) < set(named(engine, "tent")) - {tent}
    assert engine.recommend([list_request([], similar_to="nope")])[0].strategy == "trending"


@pytest.mark.parametrize("history", [(), ("A1", "A2")])
def test_reranking_keeps_every_item_and_sinks_what_cannot_be_offered(walker, history):
    walker.catalogue.apply([Change("A4", "patch", {"available": False})])
    given = ["nope", "B7", "A4", "A3", "A2", "A3"]
    found = listed(walker, *history, rerank=given, exclude_seen=False)
    assert (set(found[:3]), found[3:]) == ({"A2", "A3", "B7"}, ["A4", "nope"])
    assert not history or found.index("A3") < found.index("B7")
    assert listed(walker, *history, "nope", rerank=["nope", "B7"]) == ["B7"]


def test_one_interest_gives_one_shelf_and_two_give_two(walker):
    for start in range(0, 20, 2):
        walk = [(start + step) % 20 for step in range(6)]
        teas, bags = ([items[n] for n in walk] for items in (TEAS, BAGS))
        (only,), _ = shelves(walker, [list_request(viewed(*teas), 5)])[0]
        assert (only.label, only.weight) == ("Green tea", 1)
        found, _ = shelves(walker, [list_request(viewed(*teas[:2], *bags), 5)])[0]
        assert [shelf.label for shelf in found] == ["Leather bag", "Green tea"]
        assert [{item.item_id[0] for item in shelf.items} for shelf in found] == [{"B"}, {"A"}]


def test_shelves_are_full_and_repeat_nothing(engine, shop):
    counts = []
    for _, events in list(histories(shop[0]))[:60]:
        found, _ = shelves(engine, [list_request(events, 30)])[0]
        shown = [item.item_id for shelf in found for item in shelf.items]
        assert len(shown) == len(set(shown)) == 30 * len(found)
        assert len({shelf.label for shelf in found}) == len(found)
        assert sum(shelf.weight for shelf in found) == pytest.approx(1)
        counts.append(len(found))
    assert {1, 2, 3} <= set(counts)


@pytest.mark.parametrize("conditions", [{"categories": "Tea"}, {"price": {"gte": 150}}, {}])
def test_a_shelf_is_named_for_what_it_holds(engine, shop, conditions):
    items = engine.catalogue.items.listed
    categories = {name for item in items.values() for name in item["categories"]}
    for _, events in list(histories(shop[0]))[:40]:
        found, strategy = shelves(
            engine, [list_request(events, 6, filter=parse_filter(conditions))]
        )[0]
        assert sum(shelf.weight for shelf in found) == pytest.approx(1)
        for shelf in found:
            if strategy == "personal" and (names := set(shelf.label.split(", ")) & categories):
                held = [set(items[item.item_id]["categories"]) for item in shelf.items]
                assert all(any(name in kinds for kinds in held) for name in names)


def test_an_interest_with_nothing_eligible_has_no_shelf(engine):
    only_tea = parse_filter({"categories": "Tea"})
    tents, teapots = named(engine, "tent")[:3], named(engine, "teapot")[:3]
    for history in [*teapots, *tents], tents:
        (found, _), (unfiltered, _) = shelves(
            engine,
            [list_request(viewed(*history), 5, filter=only_tea), list_request(viewed(*history), 5)],
        )
        assert "Tent" in [shelf.label for shelf in unfiltered]
        assert [(shelf.label.startswith("Tent"), len(shelf.items)) for shelf in found] == [
            (False, 5)
        ]


def test_a_shelf_without_categories_is_named_for_its_titles(walker):
    only_bags = parse_filter({"item_id": {"in": BAGS}})
    found, _ = shelves(walker, [list_request(viewed(*TEAS[:4]), 5, filter=only_bags)])[0]
    assert [shelf.label for shelf in found] == ["Leather bag"]


def test_removing_an_items_reasons_lowers_its_score_more_than_removing_others(engine, shop):
    def score(item_id, history):
        request = list_request(viewed(*history), rerank=[item_id])
        return np.log(engine.recommend([request])[0].items[0].score)

    rng, falls = np.random.default_rng(0), []
    for _, events in list(histories(shop[0]))[:80]:
        history = list(dict.fromkeys(event.item_id for event in events if event.item_id))[-10:]
        for item in (
            engine.recommend([list_request(viewed(*history), 3)])[0].items
            if len(history) > 6
            else ()
        ):
            assert set(history) > set(item.because) > set()
            others = rng.permutation([i for i in history if i not in item.because])
            removed = item.because, others[: len(item.because)]
            mine, theirs = (
                score(item.item_id, [i for i in history if i not in r]) for r in removed
            )
            falls.append((np.log(item.score) - mine, np.log(item.score) - theirs))
    mine, theirs = np.array(falls).T
    assert len(mine) > 50
    assert np.mean(mine > theirs) > 0.75
    assert mine.mean() > 5 * abs(theirs.mean())


def test_an_untimed_step_leaves_the_age_of_earlier_repeats_as_it_is(walker):
    steps = walker.vocabulary.steps([Event(DAY, "A1"), Event(400 * DAY, "A2"), Event(NOW, "A3")])
    *_, in_last_hour = decayed_repeats(steps, np.array(steps.newest_rows(3)))
    assert in_last_hour == pytest.approx(np.log1p([0, 1, 1]))
