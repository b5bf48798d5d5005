"""Going on from the live model, and starting afresh."""

import time

import polars as pl
import pytest

from intently.bundle.manifest import Origin
from intently.domain.events import NOW, Event
from intently.engine.engine import Engine
from intently_training.publish import train_and_publish
from intently_training.runs.origins import can_go_on, origin_now
from intently_training.trainer.choices import Choices
from tests.support import add, in_process, list_request, serving, walks

DAY = 86_400


def later_walks(users, first_item="A"):
    """New users' walks. Those through the teas may go through other items."""
    return (
        walks(users)
        .filter(pl.col("user_id").str.starts_with("u"))
        .with_columns(
            pl.col("user_id") + "+",
            pl.col("item_id").str.replace("A", first_item),
            pl.col("timestamp") + 9999,
        )
    )


def retrained(home, **options):
    assert train_and_publish(home, Choices.of(), "cpu", **options).promoted
    return home.models.bundle()


def test_a_retraining_goes_on_from_the_live_model_and_learns_its_new_items(home):
    first = home.models.bundle().manifest
    with home.archive.reading() as view:
        listed = view.items().listed
    feed = [{"item_id": n, "title": item["title"]} for n, item in listed.items()]
    feed += [{"item_id": f"C{n}", "title": f"Steel pan C{n}"} for n in range(1, 21)]
    add(home, later_walks(90, "C"), pl.DataFrame(feed))
    bundle = retrained(home)
    assert bundle.manifest.report["went_on_from"] == bundle.manifest.verdict.rival == first.version
    assert bundle.manifest.origin == first.origin
    histories = [[Event(NOW, f"{name}{n}") for n in (3, 4, 5)] for name in "ABC"]
    lists = Engine(bundle).recommend([list_request(events, 3) for events in histories])
    assert [result.items[0].item_id for result in lists[:2]] == ["A6", "B6"]
    assert {item.item_id[0] for item in lists[2].items} == {"C"}

    add(home, items=pl.DataFrame([*feed, {"item_id": "D", "title": "Steel pan D"}]))
    with_no_new_events = retrained(home)
    assert with_no_new_events.manifest.report["went_on_from"] == bundle.manifest.version
    assert "D" in with_no_new_events.vocabulary.rows


@pytest.mark.slow
def test_a_week_after_an_erasure_it_starts_afresh_even_with_no_new_events(home, monkeypatch):
    add(home, later_walks(90))
    with serving(home) as server:
        server.delete("/v1/users/u0").raise_for_status()
    assert retrained(home).manifest.report["went_on_from"]
    monkeypatch.setattr("intently_training.runs.origins._ERASURE_SECONDS", 0)
    assert not retrained(home).manifest.report["went_on_from"]
    assert not train_and_publish(home, Choices.of(), "cpu").trained


@pytest.mark.slow
def test_it_starts_afresh_when_asked_even_with_no_new_events(home):
    add(home, later_walks(90))
    assert retrained(home).manifest.report["went_on_from"]
    assert not in_process("train", "--home", home.path, "--fresh").returncode
    assert not home.models.bundle().manifest.report["went_on_from"]
    assert not train_and_publish(home, Choices.of(), "cpu", fresh=True).trained


def test_other_settings_other_fields_and_an_undone_import_start_afresh(home):
    def origin(choices=None):
        with home.archive.reading() as view:
            return origin_now(view.contents, view.items(), choices or Choices.of(), 1_000)

    first = origin()
    add(home, later_walks(10))
    assert can_go_on(first, origin())
    assert not can_go_on(first, origin(Choices.of(overrides={"fit.epochs": 3})))
    number = home.archive.contents().imports[-1].number
    assert not in_process("imports", "undo", number, "--home", home.path).returncode
    assert not can_go_on(first, after_undoing := origin())
    add(home, items="item_id,title,brand\nA1,Tea,acme\n", force=True)
    assert not can_go_on(after_undoing, origin())


@pytest.mark.parametrize(
    ("days", "tombstones", "events", "goes_on"),
    [
        (29, 0, 1_400, True),
        (31, 0, 1_000, False),
        (1, 0, 1_600, False),
        (1, 1, 1_000, True),
        (7, 1, 1_000, False),
    ],
)
def test_weights_are_dropped_within_a_week_of_an_erasure_or_when_old_or_outgrown(
    days, tombstones, events, goes_on
):
    first = Origin(time=time.time() - days * DAY, events=1_000, settings="", tombstones=0)
    now = Origin(time=time.time(), events=events, settings="", tombstones=tombstones)
    assert can_go_on(first, now) == goes_on
