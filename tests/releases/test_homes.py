"""What users stored with an earlier release opens whole."""

import itertools
import json
from contextlib import suppress

import polars as pl
import pytest

from intently.config.event_types import EventType
from intently.store.connection import Connection
from intently.store.private import PrivateRedis
from intently.worker.sync import Sync
from tests.support import archived, eventually, in_process, serving, work


def check_served(server, expected):
    assert server.get("/readyz").json()["model"] == expected["model"]
    for user_id, events in expected["histories"].items():
        found = server.events_of(user_id)
        assert [{name: v for name, v in e.items() if v is not None} for e in found] == events
    for item in expected["items"]:
        assert server.get(f"/v1/items/{item['item_id']}").json() == item
    assert server.get(f"/v1/items/{expected['deleted']}").status_code == 404
    assert server.get("/v1/catalogue").json()["available"] == expected["available"]
    for pinned_list in expected["lists"]:
        items = server.post("/v1/recommendations", json=pinned_list["request"]).json()["items"]
        scores = {item["item_id"]: item["score"] for item in items}
        assert list(scores) == list(pinned_list["scores"])
        assert scores == pytest.approx(pinned_list["scores"], rel=1e-3)


def check_exported(pinned):
    path = pinned.export.with_name("again.parquet")
    assert in_process("export", "--home", pinned.home.path, "-o", path).returncode == 0
    before, after = pl.read_parquet(pinned.export), pl.read_parquet(path)
    assert after.select(before.columns).sort("*").equals(before.sort("*"))


def test_a_released_home_is_found_whole_takes_its_files_again_and_retrains(pinned):
    home, files = pinned.home, pinned.files
    with serving(home) as server:
        eventually(lambda: server.get("/healthz").json()["backlog"] == 0)
        check_served(server, pinned.expected)
        old_event = {"user_id": "erased", "item_id": "new", "timestamp": 1_700_000_000}
        assert server.send_events(old_event)["accepted"] == 0
    check_exported(pinned)

    for name in "untimed.csv", "invoices.csv", "events.csv":
        again = in_process(
            "import", files / name, "--items", files / "items.csv", "--home", home.path
        )
        assert "0 new, 0 changed, 0 gone" in again.stdout
    check_exported(pinned)

    assert pinned.expected["model"] in in_process("models", "list", "--home", home.path).stdout
    training = in_process("train", "--home", home.path, "--set=ranker.must_help=false")
    assert training.returncode == 0, training.stdout
    manifest = home.models.bundle().manifest
    assert pinned.expected["model"] in manifest.verdict.reason
    assert manifest.report["counts"]["events"] == archived(home).height


def test_an_upgrade_that_stops_at_any_call_of_redis_is_finished_by_the_next(pinned, monkeypatch):
    class KilledError(BaseException):
        pass

    def attempt(connection, *arguments):
        if next(calls) == last_call:
            raise KilledError
        return real_attempt(connection, *arguments)

    real_attempt = Connection._attempt
    monkeypatch.setattr(Connection, "_attempt", attempt)
    with PrivateRedis.running(pinned.home.redis) as redis:
        for last_call in itertools.count():  # noqa: B007
            calls = itertools.count()
            with suppress(KilledError):
                work(redis.url, pinned.home, Sync.settle)
                break
    assert last_call > 10
    with serving(pinned.home) as server:
        check_served(server, pinned.expected)
    check_exported(pinned)


def test_the_event_types_of_a_released_homes_model_become_the_homes(pinned):
    home = pinned.home
    stored = json.loads((home.archive.folder / "manifest.json").read_text())
    manifest = json.loads((path := home.models.live() / "manifest.json").read_text())
    manifest["event_types"]["purchase"] = {"weight": 3}
    path.write_text(json.dumps(manifest))
    expected = {"purchase": EventType(weight=3)} if stored["format"] == 1 else {}
    assert home.archive.contents().event_types.chosen == expected
