"""The live catalogue, on real processes."""

import json
from dataclasses import replace
from urllib.parse import quote

import polars as pl
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.clusters import client_of
from tests.support import TEAS, add, eventually, ids, intently, serving, walk_items, working


@pytest.fixture(scope="module")
def own(serve, copy_home):
    """Two processes, whose catalogue these tests may change."""
    with serve(copy_home(), "--workers", 2) as server:
        server.headers["Connection"] = "close"  # So that requests reach both.
        yield server


def test_a_change_counts_in_the_next_answer_of_every_process(own):
    for price in range(30):
        assert own.patch("/v1/items/B3", json={"price": price}).json()["price"] == price
        assert ids(own.listed("u0", filter=json.dumps({"price": price}))) == ["B3"]


@pytest.mark.parametrize("item_id", ["a/b c", "{x}", "日本", "50%2F", "A1/similar"])
def test_an_item_of_any_id_is_put_recommended_patched_and_deleted(own, item_id):
    path, item = f"/v1/items/{quote(item_id, safe='')}", {"item_id": item_id, "title": "Green tea"}
    assert own.put("/v1/items", json=[item | {"old": 1}, item | {"tags": ["a"]}]).json() == {
        "accepted": 2
    }
    assert own.get(path).json() == item | {"available": True, "tags": ["a"]}
    assert item_id in ids(own.listed("u0", k=20))
    own.send_events({"user_id": item_id, "item_id": item_id})
    assert set(ids(own.listed(quote(item_id, safe=""), k=3))) < set(TEAS)
    assert set(ids(own.get(f"{path}/similar?k=3").json())) < set(TEAS)
    assert own.patch(path, json={"tags": None}).json() == item | {"available": True}
    assert own.delete(path).is_success
    assert [own.request(m, path, json={}).status_code for m in ("GET", "PATCH", "DELETE")] == [
        404
    ] * 3
    assert item_id not in ids(own.listed("u0", k=100))


def test_one_invalid_item_refuses_them_all(own):
    refused = own.put("/v1/items", json=[{"item_id": "good"}, {"item_id": "b", "available": "no"}])
    assert "1.available" in refused.json()["detail"]
    endless = '[{"item_id": "good", "n": -' + "9" * 4300 + "}]"
    assert own.put("/v1/items", content=endless).status_code == 422
    assert own.get("/v1/items/good").status_code == 404


def test_an_unavailable_item_stays_out_across_restarts_feeds_and_models(home, bundle, tmp_path):
    with serving(home) as server:
        top = ids(server.listed("u0"))[0]
        server.patch(f"/v1/items/{top}", json={"available": False})
        assert top not in ids(server.listed("u0", k=100))
    with serving(home) as server:
        assert top not in ids(server.listed("u0", k=100))
        add(home, items=walk_items().remove(item_id="B1").with_columns(price=pl.lit("9.50")))
        eventually(lambda: server.get(f"/v1/items/{top}").json().get("price") == 9.5)
        manifest = bundle.manifest.model_copy(update={"version": "newer"})
        home.models.publish(replace(bundle, manifest=manifest))
        eventually(lambda: server.listed("u0")["model"] == "newer")
        assert {top, "B1"}.isdisjoint(ids(server.listed("u0", k=100)))

        out = tmp_path / "lists.csv"
        options = "--filter", '{"price": {"lt": 10}}', "--fields", "title", "-k", 50, "-o", out
        assert intently("recommend", "--home", home.path, *options).returncode == 0
        assert top not in pl.read_csv(out, infer_schema=False)["item_id"]
        assert "Yellow umbrella" in out.read_text()

        server.patch(f"/v1/items/{top}", json={"available": True})
        assert ids(server.listed("u0"))[0] == top


def test_changes_outlast_an_emptied_redis(home, redis_url):
    with serving(home, "--redis", redis_url) as server, working(home, redis_url):
        server.put("/v1/items", json=[{"item_id": "first"}])
        eventually(lambda: home.archive.contents().changes)
        client_of(redis_url).flushall()
        server.put("/v1/items", json=[{"item_id": "second"}])
        with serving(home, "--redis", redis_url) as other:
            assert {"first", "second"} < set(ids(other.listed("nobody", k=100)))


@pytest.mark.slow
def test_generated_requests_meet_no_server_error(own):
    schema = schemathesis.openapi.from_dict(own.get("/openapi.json").json())
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 12
    for operation in operations:
        modes = schemathesis.GenerationMode
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in modes)

        @settings(max_examples=12, suppress_health_check=list(HealthCheck))
        @given(cases)
        def check(case):
            assert case.call(base_url=str(own.base_url), session=session).status_code < 500

        with requests.Session() as session:
            session.trust_env = False
            check()


def test_patches_cannot_grow_an_item_past_its_limit(server):
    server.put("/v1/items", json=[{"item_id": "large", "available": False}])
    answers = [server.patch("/v1/items/large", json={name: "x" * 40_000}) for name in "ab"]
    assert [answer.status_code for answer in answers] == [200, 422]
    server.delete("/v1/items/large")
