"""Training on orders."""

import random

import numpy as np
import polars as pl
import pytest
import torch

from intently.domain.events import DAY
from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.schemas.lists import ListOptions
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Sequences
from intently_training.data.splits import leave_last_out, leave_latest_out
from intently_training.evaluation.metrics import Evaluator
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import log_of

COLUMNS = ["user_id", "order_id", "timestamp", "item_id"]
QUICK = Choices.of(overrides={"fit.epochs": 2, "ranker.must_help": False, "ranker.fit.epochs": 3})


def orders(folder, users, each=6, line_seed=None):
    """Orders of a few items from one of eight aisles, with sorted or shuffled lines."""
    rng, rows = random.Random(0), []
    for user in range(users):
        aisles = rng.sample(range(8), 2)
        for number in range(each):
            aisle, time = rng.choice(aisles), 1_700_000_000 + 86_400 * 7 * number + 3_000 * user
            items = sorted(f"i{aisle}{n}" for n in rng.sample(range(10), rng.randint(1, 5)))
            if line_seed is not None:
                random.Random(line_seed + user).shuffle(items)
            rows += [(f"u{user}", f"{user}-{number}", time, item) for item in items]
    return log_of(folder, pl.DataFrame(rows, COLUMNS, orient="row"))


def test_a_line_s_target_is_always_of_the_next_order(tmp_path):
    rows = [("u", o, 9 + o, f"{o}{n}") for o, size in enumerate([3, 1, 4]) for n in range(size)]
    log = log_of(tmp_path, pl.DataFrame([*rows, ("v", 7, 9, "70")], COLUMNS, orient="row"))
    vocabulary = TrainingItems(log, None).vocabulary
    sequences, pairs = Sequences.from_log(log, vocabulary), set()
    assert sequences.transitions == 4
    for seed in range(60):
        for spans in sequences.epoch(2, 100, np.random.default_rng(seed)):
            batch = sequences.batch(spans, torch.device("cpu"))
            inputs, targets = batch.rows[..., 0][batch.mask], batch.targets[batch.mask]
            names = (map(vocabulary.item_ids.__getitem__, rows) for rows in (inputs, targets))
            pairs.update(zip(*names, strict=True))
    assert pairs == {(f"0{n}", "10") for n in range(3)} | {("10", f"2{n}") for n in range(4)}


@pytest.mark.parametrize("split", [leave_last_out, lambda *args: leave_latest_out(*args, 0.3)])
def test_an_order_is_held_out_whole_even_if_its_lines_differ_in_time(tmp_path, split):
    log = orders(tmp_path, users=20)
    log = log.with_columns(pl.col("timestamp") + pl.duration(days=pl.row_index().cast(int) % 3))
    training_set, cases = split(log, np.random.default_rng(0))
    lines = dict(log.group_by("order_id").agg(pl.col("item_id").sort()).iter_rows())
    assert len(cases) >= 20
    for case in cases:
        order_id = case.target.order_id
        assert sorted(case.order) == lines[order_id]
        assert order_id not in {*training_set["order_id"], *(e.order_id for e in case.events)}


def test_an_order_scores_by_the_share_of_it_that_is_listed(tmp_path):
    rows = [("u", 1, 1, "a"), *(("u", 2, 2, item) for item in "abcd")]
    log = log_of(tmp_path, pl.DataFrame(rows, COLUMNS, orient="row"))
    cases = leave_last_out(log, np.random.default_rng(0)).cases
    scores = Evaluator(cases, exclude_seen=False).case_scores([["x", "b", "a"]])
    assert (scores["hit_rate"], scores["mrr"]) == (0.5, 0.5)
    assert Evaluator(cases, exclude_seen=True).case_scores([[*"bcd"]])["ndcg"] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(("users", "each"), [(400, 8), (900, 1)])
def test_shuffling_every_order_s_lines_changes_no_list(tmp_path, users, each):
    def lists(line_seed):
        log = orders(tmp_path, users, each, line_seed)
        bundle = train(log, None, QUICK)
        assert bool(bundle.manifest.report["counts"]["single_orders"]) == (each == 1)
        requests = [Request(ListOptions(), events) for _, events in histories(log)][:30]
        requests.append(Request(ListOptions(k=5), kind="together", item_ids=["i30"]))
        results = Engine(bundle).recommend(requests)
        return [[item.item_id for item in result.items] for result in results]

    assert (in_order := lists(None)) == lists(1)
    assert {item_id[1] for item_id in in_order[-1]} == {"3"}


@pytest.mark.slow
def test_buy_it_again_knows_what_is_due(tmp_path):
    """Each household buys six items, each at an interval of its own."""
    rng, rows, due, end = random.Random(0), [], {}, 60
    for user in range(300):
        for item in rng.sample(range(40), 6):
            weeks = rng.choice([4, 6, 8])
            first = rng.randrange(weeks)
            rows += [
                (f"u{user}", w, 1e9 + 604_800 * w, f"i{item}") for w in range(first, end, weeks)
            ]
            if (end - first) % weeks == 0:
                due.setdefault(f"u{user}", set()).add(f"i{item}")
    log = log_of(tmp_path, pl.DataFrame(rows, COLUMNS, orient="row"))
    engine = Engine(train(log, None, Choices.of(overrides={"fit.epochs": 3})))
    assert engine.model.counts.statistics.clock.time > 1e15 + 7 * (end - 2) * DAY
    options, users = ListOptions(k=1, only_seen=["purchase"]), dict(histories(log))
    results = engine.recommend([Request(options, users[user]) for user in due])
    hits = [r.items[0].item_id in items for r, items in zip(results, due.values(), strict=True)]
    assert np.mean(hits) > 0.7  # By chance, or by count, under 0.4.
