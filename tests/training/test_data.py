import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.log import histories
from intently_training.data.sequences import Sequences
from intently_training.data.shop import generate_shop
from intently_training.data.spikes import Spikes
from intently_training.data.splits import hold_out, leave_last_out
from tests.support import log_of


@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(1, 12))
def test_an_epoch_has_each_transition_once_and_none_across_users(lengths, window):
    starts = np.cumsum([0, *lengths])
    steps = np.stack([np.arange(starts[-1])] * 3, axis=1)
    sequences = Sequences(steps, starts, np.empty(0), np.empty(0))
    pairs = []
    for spans in sequences.epoch(window, 16, np.random.default_rng(0)):
        batch = sequences.batch(spans, torch.device("cpu"))
        assert batch.mask.shape[1] <= window
        assert batch.mask[:, -1].all()
        pairs += zip(
            batch.rows[batch.mask, 0].tolist(), batch.targets[batch.mask].tolist(), strict=True
        )
    assert sorted(pairs) == [(n, n + 1) for n in range(starts[-1]) if n + 1 not in starts]


def test_holding_out_takes_the_targets_copy_and_all_that_follows(tmp_path):
    rows = ["u,A,1,", "u,B,100,", "u,B,101,", "u,C,200,impression", "v,A,1,"]
    log = log_of(tmp_path, "\n".join(["user_id,item_id,timestamp,type", *rows]))
    training_set, (case,) = leave_last_out(log, np.random.default_rng(0))
    assert case.target.item_id == "B"
    assert dict(histories(training_set))["u"] == case.events
    assert training_set["item_id"].to_list() == ["A", "A"]


@pytest.mark.parametrize(
    ("daily_events", "spike_days"),
    [
        pytest.param([100] * 30 + [900], 1, id="the last day"),
        pytest.param([100] * 30 + [300] * 7 + [100] * 3, 7, id="a past week"),
        pytest.param([100] * 30 + [300] * 8, 0, id="a lasting rise"),
        pytest.param(([100] * 6 + [300]) * 10, 0, id="a weekly peak"),
        pytest.param([1] * 30 + [900] * 2, 0, id="a launch after a trial"),
        pytest.param([5] * 30 + [40], 0, id="small counts"),
    ],
)
def test_a_spike_is_a_short_rise_far_above_the_usual_day(tmp_path, daily_events, spike_days):
    rows = [
        (f"u{n}", "A", (20_000 + day) * 86_400 + n)
        for day, events in enumerate(daily_events)
        for n in range(events)
    ]
    log = log_of(tmp_path, pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row"))
    spikes = Spikes.of(log)
    assert spikes.days == spike_days
    assert spikes.sample.height == pytest.approx(100 * spike_days, rel=0.3)


def test_the_shop_follows_its_seed():
    (events, items), (again, _), (other, _) = (generate_shop(50, seed) for seed in (1, 1, 2))
    assert events.equals(again)
    assert not events.equals(other)
    assert set(events["type"]) == {"view", "search", "add_to_cart", "purchase"}
    assert items["item_id"].is_unique().all()


@pytest.mark.parametrize(
    ("visit", "positions", "are_late"), [("abac", {1, 2, 3}, True), ("abcd", {3}, False)]
)
def test_only_a_clickstream_holds_out_whole_late_visits(tmp_path, visit, positions, are_late):
    rows = "".join(f"{user},{item}\n" for user in range(5_000) for item in visit)
    log = log_of(tmp_path, "user_id,item_id\n" + rows)
    cases = hold_out(log, 100_000, np.random.default_rng(0)).cases
    assert {case.position for case in cases} == positions
    assert (min(int(case.user_id) for case in cases) == 3_500) == are_late
