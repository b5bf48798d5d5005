import json
import re

import pytest

from tests.support import eventually

PUBLIC = {"get /healthz", "get /readyz"}
SHOP = PUBLIC | {
    "post /v1/events",
    "post /v1/recommendations",
    "post /v1/intents",
    "post /v1/search",
    "post /v1/rerank",
    "post /v1/together",
    "get /v1/popular",
    "get /v1/users/{user_id}/recommendations",
    "get /v1/users/{user_id}/intents",
    "get /v1/items/{item_id}/similar",
    "get /v1/items/{item_id}",
    "get /v1/catalogue",
}
ORIGIN = "https://shop.example"


@pytest.fixture(scope="module")
def keyed(serve, copy_home):
    keys = {"INTENTLY_API_KEY": "shop-key", "INTENTLY_ADMIN_KEY": "boss-key"}
    keys |= {"INTENTLY_API_KEY_PREVIOUS": "shop-old", "INTENTLY_ADMIN_KEY_PREVIOUS": "boss-old"}
    with serve(copy_home(), **keys, INTENTLY_CORS_ORIGINS=json.dumps([ORIGIN])) as server:
        yield server


def refusals(server, headers):
    """Call every route of the OpenAPI document, and give the status of those that refuse."""
    event = {"user_id": "k", "item_id": "A1"}
    statuses = {
        f"{method} {path}": server.request(
            method, re.sub(r"{\w+}", "k", path), json=event, headers=headers
        ).status_code
        for path, operations in server.get("/openapi.json").json()["paths"].items()
        for method in operations
    }
    assert statuses.keys() > SHOP
    return {route: status if status in {401, 403} else None for route, status in statuses.items()}


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer wrong", "Basic boss-key", "boss-key"]
)
def test_without_a_valid_key_only_public_routes_answer_and_nothing_changes(keyed, header):
    def stored():
        return keyed.get("/v1/users/k/events", headers={"Authorization": "Bearer boss-key"}).json()

    before = stored()
    found = refusals(keyed, {} if header is None else {"Authorization": header})
    assert found == {path: None if path in PUBLIC else 401 for path in found}
    assert stored() == before


@pytest.mark.parametrize("key", ["shop-key", "boss-key", "shop-old", "boss-old"])
def test_each_key_opens_its_routes(keyed, key):
    found = refusals(keyed, {"Authorization": f"Bearer {key}"})
    assert found == {path: None if path in SHOP or "boss" in key else 403 for path in found}


def test_only_the_listed_origins_are_let_in_and_only_if_some_are(keyed, server):
    def allowed(where, origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        asking["Access-Control-Request-Headers"] = "authorization,content-type"
        answer = where.options("/v1/events", headers=asking)
        return answer.is_success and answer.headers["Access-Control-Allow-Origin"] == origin

    assert allowed(keyed, ORIGIN)
    assert not allowed(keyed, "https://other.example")
    assert not allowed(server, ORIGIN)


def test_logs_are_json_with_the_request_id_and_no_key_query_or_user(keyed):
    headers = {"Authorization": "Bearer shop-key", "X-Request-ID": "mine-1"}
    answer = keyed.post("/v1/search", json={"query": "private tea"}, headers=headers)
    assert answer.json()["request_id"] == answer.headers["X-Request-ID"] == "mine-1"
    keyed.get("/v1/users/private/intents?k=private", headers=headers | {"X-Request-ID": "mine-2"})
    text = eventually(lambda: "mine-2" in (text := keyed.log.read_text()) and text)
    lines = [
        json.loads(line) for line in text.splitlines() if not line.startswith(("Ready.", "Run `"))
    ]
    (line,) = (line for line in lines if line.get("request_id") == "mine-1")
    assert (line["route"], line["status"]) == ("/v1/search", 200)
    assert not re.search("private|shop-key|boss-key", text)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Origin": "http://shop.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "shop.example"},
    ],
)
def test_without_keys_forwarded_and_cross_origin_requests_are_refused(server, headers):
    found = refusals(server, headers)
    assert found == {path: None if path in PUBLIC else 403 for path in found}


def test_without_keys_the_servers_own_pages_may_call_it(server):
    headers = {"Origin": f"http://127.0.0.1:{server.port}", "Sec-Fetch-Site": "same-origin"}
    assert set(refusals(server, headers).values()) == {None}
    assert server.get("/docs").is_success
