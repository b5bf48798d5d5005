import pytest

from tests.support import serving

PUBLIC = {"/healthz", "/readyz"}
ADMIN = {"/v1/users/{user_id}/events", "/metrics"}


@pytest.fixture(scope="module")
def keyed(copy_home):
    with serving(copy_home(), INTENTLY_API_KEY="shop", INTENTLY_ADMIN_KEY="boss") as server:
        yield server


def statuses(server, headers):
    """Call every route of the OpenAPI document."""
    bodies = {
        "/v1/events": {"user_id": "k", "item_id": "A1"},
        "/v1/recommendations": {"history": []},
    }
    return {
        path: server.request(
            method, path.format(user_id="k"), json=bodies.get(path), headers=headers
        ).status_code
        for path, operations in server.get("/openapi.json").json()["paths"].items()
        for method in operations
    }


@pytest.mark.parametrize("header", [None, "", "Bearer", "Bearer wrong", "Basic boss", "boss"])
def test_without_a_valid_key_only_public_routes_answer_and_nothing_changes(keyed, header):
    def stored():
        return keyed.get("/v1/users/k/events", headers={"Authorization": "Bearer boss"}).json()

    before = stored()
    found = statuses(keyed, {} if header is None else {"Authorization": header})
    assert found == {path: 200 if path in PUBLIC else 401 for path in found}
    assert found.keys() > PUBLIC | ADMIN
    assert stored() == before


@pytest.mark.parametrize(("key", "refused"), [("shop", ADMIN), ("boss", set())])
def test_each_key_opens_its_routes(keyed, key, refused):
    found = statuses(keyed, {"Authorization": f"Bearer {key}"})
    assert found == {path: 403 if path in refused else 200 for path in found}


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
    found = statuses(server, headers)
    assert found == {path: 200 if path in PUBLIC else 403 for path in found}


def test_without_keys_the_servers_own_pages_may_call_it(server):
    headers = {"Origin": f"http://127.0.0.1:{server.port}", "Sec-Fetch-Site": "same-origin"}
    assert set(statuses(server, headers).values()) == {200}
    assert server.get("/docs").is_success
