import json
import math
import random

import numpy as np
import polars as pl
import pytest

from intently.domain.events import Event
from intently.errors import InputError
from intently_training.data.cases import Case
from intently_training.evaluation.benchmark import Benchmark
from intently_training.evaluation.metrics import Evaluator
from intently_training.pipeline import run_benchmark, train
from intently_training.trainer.choices import Choices
from tests.support import in_process, log_of, walks

BASELINES = ["item-knn", "popularity", "live trending", "live followers"]


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """2,000 users who pick among 1,000 items at random."""
    rng = random.Random(0)
    rows = [
        (f"u{rng.randrange(2000)}", f"i{rng.randrange(1000)}", 1_700_000_000 + 60 * n)
        for n in range(20_000)
    ]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    return log_of(tmp_path_factory.mktemp("noise"), frame)


@pytest.mark.parametrize("split", ["temporal", "leave-one-out"])
def test_nothing_leaks_on_a_log_of_noise(noise, split):
    """Chance hits once in a hundred. A target in its own statistics would show in the report's
    scores, and one in the test's statistics in the evaluation's."""
    log = noise if split == "temporal" else noise.with_columns(noise["timestamp"].clear(len(noise)))
    benchmark = Benchmark(log)
    settings = {"fit.epochs": 2, "ranker.fit.epochs": 6, "ranker.must_help": False}
    bundle = train(benchmark.training_set, None, Choices.of(overrides=settings))
    evaluation = benchmark.compare(None, [bundle])
    assert list(evaluation.results) == ["default", *BASELINES[: 4 if split == "temporal" else 2]]
    assert all(result.hit_rate < 0.02 for result in evaluation.results.values())
    assert bundle.manifest.report["scores"]["with ranker"]["hit_rate"] < 0.025
    assert str(evaluation).startswith(f"Split: {split}.")


@pytest.mark.slow
def test_an_item_that_comes_after_the_training_is_found_by_what_is_live(noise):
    arrival = pl.col("arrival")
    is_late = (arrival > 18_500) & (arrival % 5 == 0)
    benchmark = Benchmark(
        noise.with_columns(item_id=pl.when(is_late).then(pl.lit("late")).otherwise("item_id"))
    )
    choices = Choices.of(overrides={"fit.epochs": 1, "ranker.enabled": False})
    results = run_benchmark(benchmark, None, [choices]).results
    assert "late" not in benchmark.training_set["item_id"]
    assert results["popularity"].hit_rate < 0.02 < 0.1 < results["live trending"].hit_rate


def test_leave_one_out_trains_on_neither_last_event(tmp_path):
    benchmark = Benchmark(log_of(tmp_path, "user_id,item_id\nu,a\nu,b\nu,c\nu,d\nv,a\nv,b\n"))
    case = min(benchmark.evaluator.cases)
    assert benchmark.training_set["item_id"].to_list() == ["a", "b"]
    assert ([event.item_id for event in case.events], case.target.item_id) == ([*"abc"], "d")
    with pytest.raises(InputError, match="needs timestamps"):
        Benchmark(benchmark.training_set, "temporal")


def test_a_log_of_a_few_dates_is_tested_on_its_last(tmp_path):
    rows = "".join(f"u,i{day},2024010{day}\n" for day in range(1, 5))
    benchmark = Benchmark(log_of(tmp_path, "user_id,item_id,date\n" + rows))
    assert [case.target.timestamp.isoformat()[:10] for case in benchmark.evaluator.cases] == [
        "2024-01-04"
    ]


def test_scores_by_hand():
    cases = [Case(user, [Event(0, "x"), Event(1, "target")], 1) for user in "uvwz"]
    lists = [["target"], ["a", "b", "target"], ["a"], []]
    scores = Evaluator(cases, True).scores(lists, offered=6)
    assert (scores.hit_rate, scores.ndcg, scores.coverage) == (0.5, 1.5 / 4, 0.5)
    assert scores.mrr == pytest.approx(1 / 3)
    assert scores.margins["hit_rate"] == pytest.approx(1.96 * math.sqrt(0.25 / 4))


def test_one_bundle_scores_the_same_twice_and_a_user_with_nothing_left_is_a_miss(tmp_path):
    log = walks().drop("timestamp")
    sated = pl.DataFrame({"user_id": "all", "item_id": [*log["item_id"].unique().sort(), "new"]})
    benchmark = Benchmark(log_of(tmp_path, pl.concat([log, sated])))
    bundle = train(benchmark.training_set, None, Choices.of(overrides={"fit.epochs": 5}))
    result = benchmark.served(replay := benchmark.replay(None), bundle)
    assert result == benchmark.served(replay, bundle)
    assert np.isfinite([result.ndcg, result.mrr, *result.margins.values()]).all()
    (unseen,) = (s for s in result.slices if (s.by, s.range) == ("item popularity", "0"))
    assert (unseen.cases, unseen.hit_rate) == (1, 0)
    assert benchmark.baselines(replay, bundle)["item-knn"].hit_rate > 0.8


@pytest.mark.slow
def test_the_command_compares_presets_on_one_event_type_and_touches_no_home(
    shop_folder, shop, tmp_path, monkeypatch
):
    files = shop_folder / "events.csv", "--items", shop_folder / "items.csv"
    options = "--preset", "default,sasrec", "--type", "Purchase", "--set", "fit.epochs=1", "--json"
    monkeypatch.chdir(tmp_path)
    result = in_process("evaluate", *files, *options, "--set", "ranker.fit.epochs=1")
    evaluation = json.loads(result.stdout)
    assert list(evaluation["results"]) == ["default", "sasrec", *BASELINES]
    assert (evaluation["split"], evaluation["exclude_seen"]) == ("temporal", True)
    # Most purchases follow a view of their item, so only a list with seen items can have them.
    repeats = evaluation["repeats"]["default"]
    assert evaluation["results"]["default"]["hit_rate"] > 2 * repeats["default"]["hit_rate"]
    assert repeats["seen_left_in"]["hit_rate"] > max(0.1, 2 * repeats["default"]["hit_rate"])
    assert 0 < evaluation["cases"] < shop[0].filter(type="purchase").height / 4
    assert not list(tmp_path.iterdir())
