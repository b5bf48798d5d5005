from dataclasses import replace

import polars as pl
import pytest

from intently.contract.bundle import Verdict
from intently.contract.settings import limits
from intently_training.choices import Choices
from intently_training.publish import train_and_publish
from tests.support import add, in_process, intently, walks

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


def test_with_no_new_events_validation_scores_decide(home):
    outcome = trained(home, CRIPPLED)
    assert (outcome.promoted, "too few are new" in outcome.reason) == (False, True)
    assert not trained(home, CRIPPLED).trained


def test_a_damaged_live_model_is_replaced(home):
    (home.models.live() / "index.faiss").write_bytes(b"half")
    assert trained(home, CRIPPLED).promoted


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
