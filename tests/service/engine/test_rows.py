"""A shop's rows on the generated shop: bought together, diversity, dislikes and contexts."""

from collections import Counter
from itertools import permutations

import pytest
from msgspec.structs import replace

from intently.domain.events import DAY, Event
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.schemas.lists import ListOptions
from intently.stats.fold import Fold
from tests.support import shelves


@pytest.fixture(scope="module")
def engine(shop, shop_bundle):
    return Engine(shop_bundle, shop[1])


@pytest.fixture(scope="module")
def shelved(shop):
    """The item ids of each kind of product, the most wanted first."""
    counts, kinds = Counter(shop[0]["item_id"]), {}
    for item_id in sorted(shop[1].listed, key=lambda item_id: -counts[item_id]):
        kinds.setdefault(shop[1].listed[item_id]["categories"][1], []).append(item_id)
    return kinds


def listed(engine, events=(), kind="recommendations", item_ids=(), **options):
    request = Request(ListOptions(**options), events, kind, item_ids=item_ids)
    return engine.recommend([request])[0].items


def categories(engine, items, level=1):
    return Counter(engine.catalogue.value(item.item_id, "categories")[level] for item in items)


def events_of(item_ids, kind="view"):
    return [Event(-1, item_id, kind) for item_id in item_ids]


def test_together_has_complements_and_similar_has_alternatives(engine, shelved):
    for teapot in shelved["Teapot"][:3] + shelved["Teapot"][-3:]:  # Those were never ordered.
        together = categories(engine, listed(engine, kind="together", item_ids=[teapot]))
        assert together["Teapot"] <= 1
        assert together["Green Tea"] + together["Tea Cups"] >= 4
        assert categories(engine, listed(engine, kind="similar", item_ids=[teapot]))["Teapot"] >= 5


def test_with_only_views_together_still_leaves_out_alternatives(shop, shop_bundle, shelved):
    views = Fold.of(shop[0].filter(type="view"), 7 * DAY).statistics
    engine = Engine(shop_bundle.amended(together={}), shop[1], statistics=views)
    items = listed(engine, kind="together", item_ids=shelved["Teapot"][:1])
    assert categories(engine, items)["Teapot"] <= 1
    assert categories(engine, items, level=0)["Tea"] >= 6


def test_the_order_of_a_basket_or_of_an_order_s_lines_changes_nothing(engine, shelved):
    basket = [shelved[kind][0] for kind in ("Teapot", "Tent", "Desk")]
    first = listed(engine, kind="together", item_ids=basket)
    assert not {item.item_id for item in first} & {*basket}

    def next_after(item_ids):
        return listed(engine, [Event(5, i, "purchase", order_id="o", line=1) for i in item_ids])

    for item_ids in permutations(basket):
        assert listed(engine, kind="together", item_ids=item_ids) == first
        assert next_after(item_ids) == next_after(basket)


@pytest.mark.parametrize("kind", ["together", "popular"])
def test_the_new_rows_fill_any_k_under_filters_and_caps(engine, shelved, kind):
    options = {"filter": {"categories": "Garden"}, "max_per": {"brand": 30}, "k": 200}
    items = listed(engine, kind=kind, item_ids=shelved["Teapot"][:2], **options)
    assert categories(engine, items, level=0) == {"Garden": 120}
    assert all(item.score > 0 for item in items)


def test_diversity_gives_each_interest_about_its_share(engine, shelved):
    events = events_of(i for kind in ("Teapot", "Tent", "Desk") for i in shelved[kind][:4])
    assert categories(engine, listed(engine, events), level=0)["Office"] >= 8
    for diversity in 0.5, 1:
        items = listed(engine, events, diversity=diversity)
        shares = categories(engine, items, level=0)
        assert min(shares[name] for name in ("Tea", "Camping", "Office")) >= 2
        assert len({item.item_id for item in items}) == 10
    capped = listed(engine, events, diversity=1, max_per={"brand": 1}, k=15)
    assert len({engine.catalogue.value(item.item_id, "brand") for item in capped}) == 15
    (found,) = shelves(engine, [Request(ListOptions(diversity=0.5), events)])
    assert [len(shelf.items) for shelf in found.shelves] == [10] * 3


@pytest.mark.parametrize("negative", [Event(-1, "", "dislike"), Event(-1, "", "rate", value=1)])
def test_negative_signals_lower_look_alikes(engine, shelved, negative):
    views = events_of(shelved["Teapot"][:3])
    disliked = shelved["Teapot"][3:13]
    assert categories(engine, listed(engine, views, exclude=disliked))["Teapot"] >= 4
    events = views + [replace(negative, item_id=item_id) for item_id in disliked]
    items = listed(engine, events)
    assert categories(engine, items)["Teapot"] <= 1
    assert categories(engine, items, level=0)["Tea"] >= 5


def test_a_stranger_s_list_follows_the_context_and_a_user_s_newest_is_the_default(engine, shelved):
    def share(country, *departments):
        items = listed(engine, context={"country": country}, k=20)
        return sum(categories(engine, items, level=0)[name] for name in departments)

    assert share("IT", "Coffee", "Kitchen", "Skincare") >= 12
    assert share("DE", "Coffee", "Kitchen", "Skincare") <= 5
    plain = events_of(shelved["Teapot"][:2])
    abroad = [plain[0], Event(-1, plain[1].item_id, context='{"country":"IT"}')]
    assert listed(engine, abroad) == listed(engine, plain, context={"country": "IT"})
    assert listed(engine, abroad) != listed(engine, plain)
    assert listed(engine, plain, context={"country": "XX", "x": 1}) == listed(engine, plain)
