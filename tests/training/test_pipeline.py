import random

import numpy as np
import polars as pl
import pytest
import torch

from intently.domain.events import NOW, Event
from intently.engine.engine import Engine
from intently.errors import BundleError, InputError
from intently_training.export.graphs import check_agreement
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import BAGS, TEAS, items_of, list_request, log_of, walks, written

QUICK = Choices.of(overrides={"fit.epochs": 2})


def frame(rows):
    return pl.DataFrame(rows, ["user_id", "item_id"], orient="row")


def test_an_empty_log_is_too_little(tmp_path):
    with pytest.raises(InputError, match="found 0 events"):
        train(log_of(tmp_path, "user_id,item_id\nu,a\n").clear(), None, QUICK)


def test_a_tiny_catalogue_with_one_event_users_and_items_without_attributes(tmp_path):
    rows = [("all", f"i{item}") for item in range(10)]
    rows += [(f"u{n}", f"i{(n // 2 + k) % 10}") for n in range(199) for k in range(1 + n % 2 * 3)]
    feed = "item_id,brand\n" + "".join(f"i{n},{'acme' * (n % 2)}\n" for n in range(10))
    choices = Choices.of(overrides={"fit.epochs": 20})
    bundle = train(log_of(tmp_path, frame(rows)), items_of(tmp_path, feed), choices)
    # Any list of ten has the next item, so only its place can show what was learnt.
    assert bundle.manifest.report["scores"]["retriever"]["mrr"] > 0.9
    everything = [Event(NOW, f"i{item}") for item in range(10)]
    answers = Engine(bundle).recommend(
        [list_request(everything, 20), list_request(everything[:1], 20)]
    )
    assert [len(answer.items) for answer in answers] == [0, 9]


def test_a_loss_that_is_not_finite_fails_and_names_the_step(tmp_path):
    with pytest.raises(InputError, match=r"step \d+ of epoch \d+.*not finite"):
        train(log_of(tmp_path, walks()), None, Choices.of(overrides={"fit.learning_rate": 1e6}))


def test_held_out_events_do_not_reach_the_scored_model(tmp_path):
    rng = random.Random(0)
    rows = [(f"u{user}", f"i{rng.randrange(1000)}") for user in range(1000) for _ in range(5)]
    report = train(log_of(tmp_path, frame(rows)), None, Choices.of()).manifest.report
    assert report["scores"]["retriever"]["hit_rate"] < 0.025
    assert report["scores"]["popularity"]["hit_rate"] < 0.025


@pytest.mark.slow
def test_the_last_fit_learns_the_held_out_events(tmp_path):
    names = [("a", "b")] * 4800 + [("first", "last")] * 1200
    rows = [(f"u{n}", f"{name}{n % 20}") for n, own in enumerate(names) for name in own]
    log = frame(rows).with_columns(timestamp=60 * pl.int_range(pl.len()))
    bundle = train(log_of(tmp_path, log), None, Choices.of())
    assert bundle.manifest.report["scores"]["retriever"]["ndcg"] < 0.3
    answers = Engine(bundle).recommend(
        [list_request([Event(NOW, f"first{n}")], 1) for n in range(20)]
    )
    assert [answer.items[0].item_id for answer in answers] == [f"last{n}" for n in range(20)]


def test_a_log_of_two_event_users_is_still_learnt_before_it_is_scored(tmp_path):
    rows = [(f"u{n}", f"{name}{n % 20}") for n in range(400) for name in "ab"]
    log = log_of(tmp_path, frame(rows))
    assert (
        train(log, None, Choices.of(overrides={"fit.epochs": 20})).manifest.report["scores"][
            "retriever"
        ]["ndcg"]
        > 0.8
    )
    with pytest.raises(InputError, match="ranker needs 100"):
        train(log, None, Choices.of("sesrec", None, {"fit.epochs": 1}))


@pytest.mark.slow
def test_a_ranker_keeps_each_half_of_the_users_to_its_own_items(tmp_path):
    choices = Choices.of(overrides={"ranker.must_help": False})
    bundle = train(log_of(tmp_path, walks(600)), None, choices)
    assert bundle.ranker
    for items in TEAS, BAGS:
        requests = [
            list_request([Event(NOW, item) for item in items[n : n + 4]], 5) for n in range(16)
        ]
        assert {p.item_id for own in Engine(bundle).recommend(requests) for p in own.items} <= set(
            items
        )


def test_a_graph_that_disagrees_with_pytorch_is_refused():
    with pytest.raises(BundleError, match="disagrees"):
        check_agreement("encoder", np.full((9, 4), np.nan), np.ones((9, 4)))


def test_later_choices_win(tmp_path):
    file = written(tmp_path, "seed = 1\n[fit]\nepochs = 3\npatience = 9\n", "settings.toml")
    choices = Choices.of("default", file, {"fit.epochs": "5"}, seed=2)
    config = choices.over({"fit": {"epochs": 7, "batch_size": 11}})
    assert (config.seed, config.fit.epochs, config.fit.patience, config.fit.batch_size) == (
        2,
        5,
        9,
        11,
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_cuda_without_it_is_an_error(tmp_path, bundle):
    with pytest.raises(InputError, match="CUDA"):
        train(log_of(tmp_path, walks()), None, QUICK, "cuda")
    with pytest.raises(InputError, match="CUDA"):
        Engine(bundle, None, "cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_training_takes_cuda_when_it_is_there(tmp_path):
    report = train(log_of(tmp_path, walks()), None, Choices.of()).manifest.report
    assert report["device"] == "cuda"
    assert report["scores"]["retriever"]["ndcg"] > 0.8


def test_a_bot_a_wrong_clock_and_equal_times_spoil_neither_the_model_nor_the_trend(tmp_path):
    people = log_of(tmp_path, walks())
    number, start = pl.int_range(1_005_001), 1_700_000_000
    odd = pl.select(
        user_id=pl.when(number < 10**6).then(pl.lit("bot")).otherwise("e" + (number % 3).cast(str)),
        item_id=pl.when(number < 10**6)
        .then(pl.lit("Y"))
        .otherwise("same" + number.cast(str).str.tail(1)),
        timestamp=pl.when(number < 10**6).then(start - 10**7 + 10 * number).otherwise(start),
        event_id=number,
    )
    odd[-1, "timestamp"] = start + 10**8
    log = pl.concat([people, log_of(tmp_path, odd, "odd.parquet")])
    log = log.with_columns(arrival=pl.int_range(pl.len()))
    bundle = train(log, None, Choices.of(overrides={"fit.epochs": 10}))
    assert bundle.manifest.report["counts"]["events"] == log.height
    requests = [
        list_request([Event(NOW, f"A{n}"), Event(NOW, f"A{n + 1}")], 1) for n in range(1, 19)
    ]
    *answers, trending = Engine(bundle).recommend([*requests, list_request([], 30)])
    assert [answer.items[0].item_id for answer in answers] == TEAS[2:]
    assert {item.item_id for item in trending.items} < {*TEAS, *BAGS}
