import json
from dataclasses import replace

import polars as pl
import pytest

from intently.bundle.manifest import Verdict
from intently.config.settings import limits
from intently.domain.events import NOW, Event
from intently.engine.engine import Engine
from intently_training.evaluation.metrics import Evaluator
from intently_training.publish import train_and_publish
from intently_training.trainer.choices import Choices
from tests.support import TEAS, add, in_process, intently, list_request, walks

CRIPPLED = {"fit.epochs": 1, "fit.learning_rate": 1e-7}


def more_walks():
    return walks().with_columns(pl.col("user_id") + "+", pl.col("timestamp") + 9999)


def trained(home, settings=None):
    return train_and_publish(home, Choices.of(overrides=settings), "cpu")


def test_unchanged_data_and_settings_train_nothing(home):
    outcome = trained(home)
    assert (outcome.trained, outcome.promoted, outcome.model) == (
        False,
        True,
        home.models.live().name,
    )


def test_a_crippled_candidate_is_kept_but_held_back_with_an_exit_code(home):
    live = home.models.live()
    add(home, more_walks())
    settings = [f"--set={name}={value}" for name, value in CRIPPLED.items()]
    result = in_process("train", "--home", home.path, *settings)
    assert (result.returncode, home.models.live()) == (3, live)
    assert f"Worse than {live.name}" in result.stdout
    assert "neither has seen" in result.stdout
    promotion = result.stdout.splitlines()[-1].split("intently ")[1].split()
    assert "held back" in intently("models", "list", "--home", home.path).stdout
    assert intently(*promotion).returncode == 0
    assert home.models.live().name == promotion[2]


def edit_manifest(folder, change):
    stored = json.loads((folder / "manifest.json").read_text())
    change(stored)
    (folder / "manifest.json").write_text(json.dumps(stored))


@pytest.mark.parametrize("has_withheld", [True, False])
def test_with_no_new_events_both_models_still_predict_the_same_ones(home, has_withheld):
    def belittle(manifest):
        for scores in manifest["report"]["scores"].values():
            scores["ndcg"] = 0

    if has_withheld:  # From a small log's first model, nothing is.
        add(home, more_walks())
        assert trained(home, {"fit.epochs": 12}).promoted
    edit_manifest(home.models.live(), belittle)
    outcome = trained(home, CRIPPLED)
    assert (outcome.promoted, "neither has seen" in outcome.reason) == (False, has_withheld)
    assert not trained(home, CRIPPLED).trained


def test_a_last_fit_that_ruins_a_first_model_is_undone(empty_home, capsys):
    add(empty_home, walks())
    assert trained(empty_home, {"fit.epochs": 12, "last_fit.rate_share": 60}).promoted
    requests = [
        list_request([Event(NOW, item_id) for item_id in TEAS[n : n + 3]], 1) for n in range(17)
    ]
    answers = Engine(empty_home.models.bundle()).recommend(requests)
    assert [answer.items[0].item_id for answer in answers] == TEAS[3:]
    assert "The last fit was undone" in capsys.readouterr().out


def test_the_model_that_goes_live_is_the_one_that_the_gate_scored(home, monkeypatch):
    def served_lists(evaluator, replay, bundle):
        scored.append(bundle.vectors.tobytes())
        return original(evaluator, replay, bundle)

    scored, original = [], Evaluator.served_lists
    monkeypatch.setattr(Evaluator, "served_lists", served_lists)
    add(home, more_walks())
    assert trained(home, {"fit.epochs": 12}).promoted
    is_among_them = home.models.bundle().vectors.tobytes() in scored
    assert is_among_them


def test_a_bundle_of_an_earlier_format_or_with_fewer_fields_is_the_incumbent(home, monkeypatch):
    def shorten(manifest):
        del manifest["choices"], manifest["report"]["curve"]

    live = home.models.live()
    edit_manifest(live, shorten)
    monkeypatch.setattr("intently.bundle.manifest.FORMAT", 99)
    assert [model.version for model in home.models.described().models] == [live.name]
    choices = Choices.as_in(home.models.bundle().manifest).updated(None, CRIPPLED, None)
    assert train_and_publish(home, choices, "cpu").reason.startswith(f"Worse than {live.name}")


@pytest.mark.parametrize("change", [{"format": 99}, {"window": "another layout"}], ids=str)
def test_a_live_model_of_a_newer_release_is_listed_and_never_replaced_unasked(home, change):
    live = home.models.live()
    edit_manifest(live, lambda manifest: manifest.update(change))
    listed = [(model.live, "Upgrade" in model.reason) for model in home.models.described().models]
    assert listed == [(True, True)]
    outcome = trained(home, CRIPPLED)
    assert (outcome.promoted, home.models.live()) == (False, live)
    assert "Not compared" in outcome.reason


def test_a_damaged_live_model_is_replaced(home):
    (home.models.live() / "index.faiss").write_bytes(b"half")
    outcome = trained(home, CRIPPLED)
    assert (outcome.promoted, "which is damaged" in outcome.reason) == (True, True)


def test_the_training_window_leaves_older_events_out(home, monkeypatch):
    add(home, more_walks().with_columns(pl.col("timestamp") + 40 * 86_400))
    monkeypatch.setenv("INTENTLY_TRAINING_DAYS", "30")
    monkeypatch.setattr("intently_training.publish.limits", limits.__wrapped__)
    version = trained(home, CRIPPLED).model
    (manifest,) = (each for each in home.models.manifests() if each.version == version)
    assert manifest.report["counts"]["events"] == walks().height


@pytest.fixture
def publish(home, bundle):
    def published(version, **verdict):
        facts = {"version": version, "verdict": Verdict(**verdict)}
        return home.models.publish(
            replace(bundle, manifest=bundle.manifest.model_copy(update=facts))
        )

    return published


def test_a_rollback_suspends_promotion_until_someone_promotes(home, publish):
    first = home.models.live()
    assert publish("a") is None
    home.models.roll_back()
    assert "rollback" in publish("b")
    assert home.models.live() == first
    home.models.promote("b")
    assert "Another model went live" in publish("c", rival=first.name)
    assert publish("d", rival="b") is None


def test_pruning_spares_the_live_model_and_its_predecessor(home, publish):
    first = home.models.live().name
    publish("a")
    for version in "bcdefgh":
        publish(version, passed=False)
    assert [each.version for each in home.models.manifests()] == [*"hgfeda", first]
