import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from intently.schemas.lists import ItemList
from tests.support import BAGS, ODD_IDS, TEAS, ids, walks


def test_the_server_knows_the_logs_users(server):
    logged = walks().filter(user_id="u0")["item_id"].to_list()
    assert [event["item_id"] for event in server.events_of("u0")] == logged
    answer = ItemList.model_validate(server.listed("u0", k=3))
    assert (answer.strategy, answer.degraded) == ("personal", False)
    assert {item.item_id for item in answer.items} < set(TEAS) - set(logged)


@pytest.mark.parametrize("user", ["stranger", "knows-nothing"])
def test_unknown_users_and_items_get_a_marked_fallback(server, user):
    server.send_events({"user_id": "knows-nothing", "item_id": "nope"})
    answer = server.listed(user)
    assert (answer["strategy"], len(answer["items"])) == ("trending", 10)


def test_k_above_the_catalogue_gives_every_id_as_written(server):
    assert sorted(ids(server.listed("stranger", k=100))) == sorted([*TEAS, *BAGS, *ODD_IDS, "Y"])


def test_history_follows_the_stored_one_and_is_not_stored(server):
    server.send_events({"user_id": "basket", "item_id": "A1"})
    body = {"user_id": "basket", "history": ["B1", {"item_id": "B2"}, 7], "k": 100}
    items = ids(server.post("/v1/recommendations", json=body | {"exclude": ["B9"]}).json())
    assert {*TEAS, *BAGS, *ODD_IDS} - set(items) == {"A1", "B1", "B2", "7", "B9"}
    assert len(server.events_of("basket")) == 1


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ({"exclude": ["B1", "B2"]}, {"A1", "A2", "B1", "B2"}),
        ({"exclude_seen": False}, set()),
        ({"exclude_seen": ["purchase", "rent"]}, {"A2"}),
    ],
)
def test_options_mean_the_same_in_a_query_and_a_body(server, options, missing):
    server.send_events(
        {"user_id": "options", "item_id": "A1"},
        {"user_id": "options", "item_id": "A2", "type": "purchase"},
    )
    posted = server.post("/v1/recommendations", json={"user_id": "options", "k": 99} | options)
    assert ids(server.listed("options", k=99, **options)) == ids(posted.json())
    assert {*TEAS, *BAGS} - set(ids(posted.json())) == missing


@pytest.mark.parametrize("word", ["True", "1", "yes"])
def test_each_word_for_true_leaves_seen_items_out(server, word):
    assert ids(server.listed("u0", k=99, exclude_seen=word)) == ids(server.listed("u0", k=99))


def test_events_are_ordered_by_time_and_a_retry_adds_nothing(server):
    times = {"C": 1700000003, "A": "2023-11-14 22:13:21 UTC", "B": 1700000002000}
    events = [{"user_id": 41, "item_id": item, "timestamp": time} for item, time in times.items()]
    events.append({"user_id": "41", "item_id": "D", "event_id": "e"})
    assert server.send_events(*events) == {"accepted": 4, "duplicates": 0}
    assert server.send_events(*events) == {"accepted": 0, "duplicates": 4}
    stored = server.events_of(41)
    assert [event["item_id"] for event in stored] == [*"ABCD"]
    assert stored[0]["timestamp"] == "2023-11-14T22:13:21Z"


def test_a_time_far_ahead_does_not_stay_the_newest_and_its_retry_is_known(server):
    ahead = {"user_id": "ahead", "item_id": "B1", "timestamp": "2190-01-01"}
    server.send_events(ahead, {"user_id": "ahead", "item_id": "A1"})
    assert server.send_events(ahead)["duplicates"] == 1
    assert [event["item_id"] for event in server.events_of("ahead")] == ["B1", "A1"]


@pytest.mark.parametrize("user", ["a/b c", "{x}", "日本", "50%2F", "a\nb", "x/events"])
def test_any_text_can_be_a_users_id(server, user):
    assert server.post("/v1/events", json={"anonymous_id": user, "item_id": "A1"}).is_success
    assert [event["user_id"] for event in server.events_of(quote(user, safe=""))] == [user]
    assert server.listed(quote(user, safe=""))["strategy"] == "personal"
    path = f"/v1/users/{quote(user, safe='')}"
    assert server.get(f"{path}/intents").json()["strategy"] == "personal"
    assert server.delete(path).is_success
    assert server.events_of(quote(user, safe="")) == []


def test_three_pages_with_a_view_between_are_thirty_items(server):
    shown = []
    for item in "A1", "B1", "A9":
        server.send_events({"user_id": "pages", "item_id": item})
        shown += ids(server.listed("pages", exclude=shown))
    assert len(set(shown)) == 30


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/users/u0/recommendations", None),
        ("/v1/users/stranger/recommendations", None),
        ("/v1/users/u0/intents", None),
        ("/v1/items/A1/similar", None),
        ("/v1/recommendations", {"history": ["A1"]}),
        ("/v1/search", {"query": "tea bag"}),
        ("/v1/rerank", {"user_id": "u0", "items": [*TEAS, *BAGS, "nope"]}),
    ],
)
def test_every_option_holds_on_every_list_route(server, path, body):
    options = {
        "k": 3,
        "exclude": ["B2"],
        "filter": {"item_id": {"in": ["B1", "B2", "B3", "B4", "B5"]}},
        "boost": [{"filter": {"title": "Leather bag B5"}, "factor": 1e6}],
        "max_per": {"title": 1},
        "fields": ["title"],
    }
    texts = {name: json.dumps(options[name]) for name in ("filter", "boost", "max_per")}
    sent = (
        server.post(path, json=body | options) if body else server.get(path, params=options | texts)
    )
    answer = sent.json().get("intents", [sent.json()])[0]
    assert ids(answer)[0] == "B5"
    assert len({"B1", "B3", "B4"} & set(ids(answer))) == len(ids(answer)) - 1 == 2
    assert answer["items"][0]["fields"] == {"title": "Leather bag B5"}


def test_one_mistaken_request_fails_no_other_in_its_batch(server):
    def status(n):
        return server.get(
            "/v1/users/u0/recommendations", params={"fields": ("title", "nope")[n % 2]}
        ).status_code

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(status, range(60))) == [200, 422] * 30


def test_concurrent_requests_get_their_own_lists(server):
    users = [f"u{n}" for n in range(100)]
    with ThreadPoolExecutor(16) as threads:
        together = list(threads.map(server.listed, users))
    assert [ids(a)[:3] for a in together] == [ids(server.listed(user))[:3] for user in users]


GOOD = {"user_id": "refused", "item_id": "A1"}


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"item_id": "A1"}, "user_id is missing"),
        ({"user_id": "refused"}, "item_id is missing"),
        (GOOD | {"item_id": ""}, "1.item_id: must be text"),
        (GOOD | {"item_id": 7.5}, "1.item_id: must be text"),
        (GOOD | {"item_id": "é" * 129}, "INTENTLY_MAX_ID_BYTES"),
        (GOOD | {"timestamp": "yesterday"}, "1.timestamp: must be ISO 8601"),
        (GOOD | {"timestamp": 10**400}, "1.timestamp: must be between"),
        (GOOD | {"timestamp": [1]}, "1.timestamp: must be"),
        (GOOD | {"type": "search"}, "needs a query"),
        (GOOD | {"query": "q" * 1001}, "INTENTLY_MAX_QUERY_CHARS"),
        (GOOD | {"itemId": "A1"}, "1.itemId: unknown name"),
    ],
)
def test_one_invalid_event_refuses_them_all(server, bad, words):
    response = server.post("/v1/events", json=[GOOD, bad])
    assert response.status_code == 422
    assert words in response.json()["detail"]
    assert server.events_of("refused") == []


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("target", "content", "headers", "status", "words"),
    [
        ("/v1/users/u/recommendations?k=1000000000", None, {}, 422, "INTENTLY_MAX_K"),
        ("/v1/users/u/recommendations?k=0", None, {}, 422, "query.k"),
        ("/v1/users/u/recommendations?kk=1", None, {}, 422, "kk: unknown name"),
        ("/v1/users/u/intents?filter={", None, {}, 422, "filter: must be JSON"),
        ('/v1/users/u/intents?filter={"titel":1}', None, {}, 422, "Did you mean title?"),
        ('/v1/items/A1/similar?max_per={"title":0}', None, {}, 422, "max_per.title"),
        ("/v1/items/%ff", None, {}, 422, "UTF-8"),
        ("/v1/items/nope", None, {}, 404, "no such item"),
        ("/v1/search", '{"query": " "}', JSON, 422, "query"),
        ("/v1/search", '{"query": "a", "filter": {"title": {"lt": 1}}}', JSON, 422, "is a number"),
        ("/v1/search", '{"query": "a", "filter": {"title": {"has": 1}}}', JSON, 422, "not_in"),
        (
            "/v1/search",
            '{"query": "a", "filter":' + '{"any":[' * 8 + "{}" + "]}" * 8 + "}",
            JSON,
            422,
            "MAX_FILTER_DEPTH",
        ),
        pytest.param(
            "/v1/rerank", f'{{"items": {[1] * 10_001}}}', JSON, 422, "MAX_BATCH", id="ids"
        ),
        (
            "/v1/search",
            json.dumps({"query": "a", "filter": {"any": [{}] * 101}}),
            JSON,
            422,
            "FILTER_TESTS",
        ),
        ("/v1/nothing", None, {}, 404, "/docs"),
        ("/v1/events", None, {}, 405, "method"),
        ("/v1/recommendations", "{}", JSON, 422, "user_id, history or both"),
        ("/v1/events", "{nope", JSON, 422, "Invalid JSON"),
        ("/v1/events", b"\xff\xfe\xfd", JSON, 422, "Invalid JSON"),
        ("/v1/events", '{"user_id": "u", "item_id": "a", "value": NaN}', JSON, 422, "finite"),
        ("/v1/events", '{"user_id": "\\ud800", "item_id": "a"}', JSON, 422, "Invalid JSON"),
        pytest.param("/v1/events", str([{}] * 10_001), JSON, 422, "MAX_BATCH", id="batch"),
        pytest.param("/v1/events", " " * (2**24 + 1), JSON, 413, "MAX_BODY_BYTES", id="body"),
        pytest.param("/v1/events", [b" " * 2**20] * 17, JSON, 413, "MAX_BODY_BYTES", id="chunks"),
    ],
)
def test_a_malformed_request_gets_problem_details(server, target, content, headers, status, words):
    response = server.request(
        "POST" if content else "GET", target, content=content, headers=headers
    )
    assert response.status_code == response.json()["status"] == status
    assert response.headers["content-type"] == "application/problem+json"
    assert words in response.json()["detail"]


def test_metrics_add_up_over_processes_and_name_no_user(server):
    def count():
        line = 'intently_lists_total{strategy="trending"} '
        return float(server.get("/metrics").text.partition(line)[2].split()[0])

    server.listed("counted-user")
    before = count()
    for _ in range(20):
        server.get("/v1/users/counted-user/recommendations", headers={"Connection": "close"})
    assert count() == before + 20
    assert 'route="/v1/users/{user_id}/recommendations"' in server.get("/metrics").text
    assert "counted-user" not in server.get("/metrics").text


def test_naming_a_user_as_a_visitor_moves_nothing_of_theirs(server):
    server.send_events({"user_id": "alice", "item_id": "A1"})
    server.send_events({"user_id": "alice", "anonymous_id": "alice", "item_id": "A2"})
    server.send_events({"user_id": "bob", "anonymous_id": "alice", "type": "identify"})
    assert [event["item_id"] for event in server.events_of("alice")] == ["A1", "A2"]
    assert [event["type"] for event in server.events_of("bob")] == ["identify"]
