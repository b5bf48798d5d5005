"""The client, against a real server."""

import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import intently
from intently.client.encoding import Options
from intently.schemas.events import PostedEvent
from intently.schemas.lists import ListOptions
from tests.support import serving

KEY = "boss-key"


@pytest.fixture(scope="module")
def url(copy_home):
    with serving(copy_home(), INTENTLY_ADMIN_KEY=KEY) as server:
        yield str(server.base_url)


@pytest.fixture(scope="module")
def client(url):
    with intently.Client(url, KEY, trust_env=False) as client:
        yield client


def ids(answer):
    return [item.item_id for item in answer.items]


def test_each_kind_of_list(client):
    assert ids(client.recommend(history=["A1", {"item_id": "A2"}], k=1)) == ["A3"]
    assert ids(client.intents(history=["B1", "B2"], k=1).intents[0]) == ["B3"]
    assert client.intents("u1").intents[0].label == "Leather bag"
    assert ids(client.search("umbrella", "u1")) == ["Y"]
    assert ids(client.rerank(["nope", "B9", "A3"], history=["A1", "A2"])) == ["A3", "B9", "nope"]


def test_options_survive_a_query_string(client):
    assert Options.__annotations__.keys() == ListOptions.model_fields.keys()
    seen = client.events("u0").events[0].item_id
    similar = client.similar(
        "Y",
        "u0",
        filter={"item_id": {"in": [seen, "B1", "B2", "B3"]}},
        boost=[{"filter": {"item_id": "B3"}, "factor": 1e6}],
        exclude=["B1", "B2"],
        exclude_seen=[],
        max_per={"title": 1},
        fields=["title"],
    )
    assert ids(similar) == ["B3", seen]
    assert similar.items[0].fields == {"title": "Leather bag B3"}


@pytest.mark.parametrize("odd", ["a/b", "..", ".", "%2F", "a b?c#d", "日本", "A1/similar", 12])
def test_any_id_reaches_its_own_item_and_user(client, odd):
    assert client.put_items([{"item_id": odd, "title": "Green tea", "old": 1}]).accepted == 1
    assert client.patch_item(odd, {"old": None, "new": 2}).model_extra == {"new": 2}
    assert client.item(odd).item_id == str(odd)
    assert client.similar(odd).strategy == "similar"
    client.send_event(odd, odd)
    assert [event.item_id for event in client.events(odd).events] == [str(odd)]
    client.erase_user(odd)
    assert client.events(odd).events == []
    assert client.delete_item(odd).title == "Green tea"


def test_events_are_models_or_a_frames_values_and_timed_ones_count_once(client):
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    events = [
        PostedEvent(user_id="frame", item_id="A1", timestamp=moment.isoformat()),
        {"user_id": "frame", "item_id": np.int64(7), "timestamp": moment, "query": np.nan},
        {"user_id": "frame", "item_id": "A2", "timestamp": np.nan},
    ]
    assert [client.send_events(events).duplicates for _ in range(2)] == [0, 2]
    stored = [(each.item_id, each.timestamp == moment) for each in client.events("frame").events]
    assert stored == [("A1", True), ("7", True), ("A2", False), ("A2", False)]


def test_one_row_needs_no_list_and_none_is_no_option_and_no_id(client):
    assert client.send_events({"user_id": "single", "item_id": "A1"}).accepted == 1
    assert len(client.recommend("single", filter=None).items) == 10
    with pytest.raises(TypeError, match="not None"):
        client.erase_user(None)


def test_a_refusal_names_the_field_and_what_was_stored(url):
    events = [{"user_id": "half", "item_id": item} for item in ("A1", "A2", "A3", None)]
    with intently.Client(url, KEY, batch_rows=2, trust_env=False) as client:
        with pytest.raises(
            intently.ApiError, match=r"(?s)422 .*item_id is missing.*first 2 rows"
        ) as caught:
            client.send_events(events)
        assert len(client.events("half").events) == 2
    assert caught.value.problem.errors[0].field == "body.1"
    assert caught.value.request_id


def test_the_overview_has_the_fields_in_use_and_no_erased_user(client):
    before = client.catalogue()
    client.put_items([{"item_id": "brief", "rare": 1}])
    assert client.catalogue().fields == before.fields | {"rare": 1}
    client.delete_item("brief")
    assert client.catalogue() == before

    first = client.users().users[0]
    assert first.events == len(client.events(first.user_id).events)
    client.erase_user(first.user_id)
    assert first.user_id not in [user.user_id for user in client.users().users]


def test_models_and_health(client):
    (model,) = client.promote(client.health().model).models
    assert client.models().models == [model]
    assert model.report.scores[model.report.served].ndcg > model.report.scores["popularity"].ndcg
    with pytest.raises(intently.ApiError, match="409 Conflict: No earlier model"):
        client.roll_back()
    assert client.is_ready()
    assert "intently_" in client.metrics()


def test_waiting_ends_at_its_time_or_with_the_job(client):
    job = client.start_training(settings={"fit.epochs": 10_000}, seed=1)
    with pytest.raises(TimeoutError, match="is still"):
        client.wait(job.id, timeout_seconds=0.01)
    client.cancel_job(job.id)
    with pytest.raises(intently.JobError, match="cancelled") as caught:
        client.wait(job.id)
    assert caught.value.job == client.job(job.id)
    assert client.jobs().jobs[0].id == job.id


def test_the_manuals_examples_run(url, monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs" / "client.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    monkeypatch.setenv("INTENTLY_ADMIN_KEY", KEY)
    monkeypatch.setenv("no_proxy", "*")
    exec(code.replace("http://localhost:8000", url) + "client.close()", {})
    printed = capsys.readouterr().out
    assert re.match(r"(?s)sku-7 .*Leather bag.*user_id,rank.*422 body\.k\n$", printed)
    methods = [name for name in dir(intently.Client) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in page] == []


def test_importing_is_light():
    code = """
import sys, intently
assert not {"httpx", "pydantic"} & sys.modules.keys()
intently.Client().close()
print({"numpy", "polars", "faiss", "onnxruntime", "torch", "fastapi", "redis"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
