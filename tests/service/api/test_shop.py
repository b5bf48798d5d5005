"""Orders, contexts and a shop's rows over HTTP, and in the client."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from intently import Client
from tests.support import add, archived, eventually, ids


@pytest.fixture(scope="module")
def shop_server(serve, copy_home):
    with serve(home := copy_home(), INTENTLY_HISTORY_EVENTS="20") as server:
        server.home = home
        yield server


@pytest.fixture
def client(shop_server):
    with Client(str(shop_server.base_url)) as client:
        yield client


def order(user, name, items, **fields):
    return [{"user_id": user, "order_id": name, "item_id": item, **fields} for item in items]


def test_a_posted_order_and_its_copy_in_an_export_count_once(shop_server):
    fields = {"price": 2.5, "context": {"store": 7, "country": "DE"}, "list_id": "theirs"}
    lines = order("buyer", "o1", ["A1", "A2", "A1"], **fields)
    assert shop_server.send_events(*lines) == {"accepted": 3, "duplicates": 0}
    retried = [line | {"timestamp": 1_700_000_000, "event_id": "new"} for line in lines]
    assert shop_server.send_events(*retried) == {"accepted": 0, "duplicates": 3}
    assert shop_server.send_events(*order("buyer", "o1", ["A2"], quantity=-1))["accepted"] == 1
    first, *_, returned = shop_server.events_of("buyer")
    assert first.items() >= {"type": "purchase", "order_id": "o1", "quantity": 1}.items()
    assert first.items() >= (fields | {"context": {"country": "DE", "store": "7"}}).items()
    assert (returned["type"], returned["quantity"], returned["value"]) == ("return", -1, None)

    eventually(lambda: archived(shop_server.home).filter(user_id="buyer").height == 4)
    rows = "buyer,o1,A1,2\nbuyer,o1,A2,1\nbuyer,o1,A1,1\nbuyer,o1,A2,-1\nbuyer,o2,A2,1\n"
    assert add(shop_server.home, "user_id,order_id,item_id,quantity\n" + rows) == 1


def test_an_erased_user_s_order_is_refused_if_it_is_sent_again(shop_server):
    shop_server.send_events(*(lines := order("leaver", "o1", ["A1", "A2"])))
    shop_server.delete("/v1/users/leaver")
    eventually(lambda: shop_server.get("/healthz").json()["backlog"] == 0)
    assert shop_server.send_events(*lines)["accepted"] == 0


def test_views_push_no_lines_out_of_a_history(shop_server):
    shop_server.send_events(*(e for n in range(60) for e in order("household", n, ["B1", "B2"])))
    shop_server.send_events(*[{"user_id": "household", "item_id": "A1"}] * 70)
    types = [event["type"] for event in shop_server.events_of("household")]
    assert (types.count("purchase"), types.count("view")) == (120, 20)
    assert set(ids(shop_server.listed("household", only_seen="purchase"))) == {"B1", "B2"}
    assert set(ids(shop_server.listed("household", only_seen=True))) == {"A1", "B1", "B2"}
    assert ids(shop_server.listed("nobody", only_seen=True)) == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("quantity", value) for value in ("two", True, 1e300, [1])),
        *(("price", value) for value in (-1, "9 €", "NaN")),
        *(("context", value) for value in ("DE", {"a": {"b": 1}}, {"": 1}, {"a": "x" * 101})),
        ("context", {str(n): n for n in range(9)}),
    ],
)
def test_a_bad_quantity_price_or_context_is_named(shop_server, field, value):
    response = shop_server.post("/v1/events", json=order("u", "o", ["A1"], **{field: value}))
    assert response.status_code == 422
    assert response.json()["errors"][0]["field"].endswith(field)


@pytest.mark.parametrize("date", ["now-7", "now-7y", "now - 7d", "yesterday"])
def test_a_bad_relative_date_is_named(shop_server, date):
    body = {"history": [], "filter": {"added": {"gte": date}}}
    response = shop_server.post("/v1/recommendations", json=body)
    assert response.status_code == 422
    assert f"not {date}" in response.json()["detail"]


def test_together_popular_and_a_stranger_s_context_follow_posts(client):
    def item_ids(answer):
        return [item.item_id for item in answer.items]

    now, day = 1_700_100_000, 86_400
    for n in range(30):
        client.send_events(order(f"early{n}", "o", ["B9"], timestamp=now - 10 * day))
    for n in range(20):
        late = order(f"late{n}", "o", ["A7", "B13"], timestamp=now, context={"country": "IS"})
        client.send_events(late)
    eventually(lambda: item_ids(client.together(["A7"], k=1)) == ["B13"])
    assert client.together(["A7", "unknown"]).items[0].because == ["A7"]
    assert client.together(["unknown"]).strategy == "trending"

    def best_sellers(days, **options):
        return item_ids(client.popular(type="Purchase", days=days, exclude=["B13"], **options))

    eventually(lambda: best_sellers(7)[0] == "A7")
    assert best_sellers(30)[:2] == ["B9", "A7"]
    assert best_sellers(30, filter={"item_id": {"in": ["A7", "A8"]}}) == ["A7", "A8"]
    assert "Did you mean purchase?" in client.popular(type="purchse").warnings[0]

    abroad = client.recommend("stranger", context={"country": "IS"}, k=2)
    assert set(item_ids(abroad)) == {"A7", "B13"}
    unknown = client.recommend("stranger", context={"planet": "Mars", "country": "?"})
    assert unknown.items == client.recommend("stranger").items


def test_many_items_are_patched_at_once_and_filtered_by_paths_and_dates(client, shop_server):
    def passing(conditions):
        return {item.item_id for item in client.popular(filter=conditions, k=50).items}

    def in_days(days):
        return (datetime.now(UTC) + timedelta(days=days)).isoformat()

    patches = [
        {"item_id": "A1", "price": {"de": 5, "gb": 9}, "added": in_days(-3)},
        {"item_id": "A2", "price": {"de": 20}, "added": in_days(-9), "sizes": [{"eu": 40}]},
    ]
    assert client.patch_items(patches).accepted == 2
    assert client.item("A1").title == "Green tea A1"
    assert passing({"price.de": {"lte": 10}}) == passing({"added": {"gte": "now-7d"}}) == {"A1"}
    assert passing({"price": {"exists": True}, "price.gb": {"exists": False}}) == {"A2"}
    assert passing({"sizes.eu": 40}) == {"A2"}
    assert passing({"recalled": {"exists": False}}) == passing({})
    typo = shop_server.get("/v1/popular", params={"filter": '{"price.dee": 5}'})
    assert "Did you mean price.de?" in typo.json()["detail"]

    client.patch_items({"item_id": "A3", "added": in_days(2 / 86_400)})
    assert passing({"added": {"gt": "now"}}) == {"A3"}
    time.sleep(3)
    assert passing({"added": {"gt": "now"}}) == set()

    mixed = [{"item_id": "A1", "price": None}, {"item_id": "nothing", "price": 1}]
    refused = shop_server.patch("/v1/items", json=mixed)
    assert (refused.status_code, "no item nothing" in refused.text) == (404, True)
    assert client.item("A1").price == {"de": 5, "gb": 9}
