"""The ledger of spans, the baskets and the counts by context."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.events import DAY
from intently.stats import ledger
from intently.stats.fold import Fold
from intently.stats.statistics import BUYERS, SALES, Statistics, Update
from tests.service.stats.logs import A_DAY, HOUR, START, crowd, folded, log_of


def users_in(statistics, days, kind=None):
    types = [statistics.labels.types[kind] if kind else ledger.ANY_TYPE]
    users = statistics.ledger.users(types, statistics.clock, days * DAY)
    return {item: round(n) for item, n in zip(statistics.item_ids, users, strict=False) if n > 0.5}


def orders(rows):
    """Each user's rows of one time are an order."""
    return log_of(rows, "purchase", line=1, order_id=pl.col("timestamp").cast(pl.String))


def together(statistics, item):
    table, row = statistics.baskets, statistics.baskets.known(np.array(statistics.rows[item]))
    counts = statistics.clock.decayed(table.counts[row, :, -1], table.rates[-1])
    pairs = zip(table.neighbours[row], counts.tolist(), strict=True)
    return {statistics.item_ids[other]: round(count, 2) for other, count in pairs if other}


@given(st.integers(0, 99), st.sampled_from([0.3, 1, 3, 30]))
def test_a_span_has_exactly_its_distinct_users_however_late_events_come(seed, days):
    rng = random.Random(seed)
    rows = [
        (f"u{rng.randrange(25)}", f"i{rng.randrange(6)}", HOUR * rng.randrange(n // 2, n + 1))
        for n in range(150)
    ]
    kinds = [rng.choice(["view", "purchase"]) for _ in rows]
    log = log_of(rows).with_columns(type=pl.Series(kinds))
    fold = Fold.of(log[:40], DAY)
    served = Statistics.decode(fold.statistics.snapshot().encode())
    for part in log[40:].iter_slices(37):
        served.apply(Update.decode(fold.add(part).encode()))
    since = served.clock.time / 1e6 - START - days * A_DAY
    for kind in None, "purchase":
        pairs = {
            (user, item)
            for (user, item, time), its_kind in zip(rows, kinds, strict=True)
            if time >= since and kind in {None, its_kind}
        }
        assert users_in(served, days, kind) == Counter(item for _, item in pairs)


def test_a_log_without_times_stays_popular_once_posts_have_times():
    fold = folded(crowd("old", 50, None), crowd("new", 2, 0))
    statistics, old = fold.statistics, fold.statistics.rows["old"]
    assert statistics.ledger.users([ledger.ANY_TYPE], statistics.clock, None)[old] == 50
    assert users_in(statistics, 7) == {"new": 2}


def test_a_long_ledger_is_shortened_and_keeps_its_sums(monkeypatch):
    monkeypatch.setattr(ledger, "MOST_ENTRIES", 4_000)
    statistics = folded([(f"u{n}", f"i{n % 3}", 600 * n) for n in range(6_000)]).statistics
    assert len(statistics.ledger.entries) <= 2_000
    assert users_in(statistics, 100) == dict.fromkeys(["i0", "i1", "i2"], 2_000)
    assert users_in(statistics, 7)["i0"] == pytest.approx(7 * 144 / 3, rel=0.04)


def test_a_basket_is_an_order_or_one_visit_s_purchases_and_cart():
    fold = folded([("viewer", item, 0) for item in "ab"])
    assert together(fold.statistics, "a") == {}
    fold.add(orders([("u", "a", 0), ("u", "b", 0), ("u", "c", 60)]))
    fold.add(log_of([("v", "a", 0), ("v", "d", 60), ("v", "e", 2 * HOUR)], "purchase"))
    fold.add(log_of([("w", "a", 0), ("w", "f", 60)], "add_to_cart"))
    assert together(fold.statistics, "a") == {"b": 1, "d": 1, "f": 0.25}


def test_an_order_that_is_posted_line_by_line_pairs_its_lines_once():
    fold = folded(crowd("other", 3, 0))
    for item in "abc":
        fold.add(orders([("u", item, 0)]))
    assert together(fold.statistics, "a") == {"b": 1, "c": 1}


def test_one_user_s_burst_of_orders_counts_about_once_and_weekly_ones_in_full():
    def counted(pause):
        log = orders([("u", item, pause * n) for n in range(10) for item in "ab"])
        statistics = Fold.of(log, 28 * DAY).statistics
        sales, buyers = statistics.items[statistics.rows["a"], [SALES, BUYERS]]
        assert buyers == pytest.approx(1)
        return together(statistics, "a")["b"], sales

    assert counted(60) == pytest.approx((1, 1), abs=0.01)
    assert counted(7 * A_DAY) == pytest.approx((9.3, 9.4), abs=0.2)


@pytest.mark.parametrize("is_timed", [True, False])
def test_the_order_of_an_order_s_lines_changes_no_statistic(is_timed):
    def snapshot(seed):
        rng, shuffling, rows, names = random.Random(0), random.Random(seed), [], []
        for number in range(60):
            user, items = f"u{rng.randrange(9)}", rng.sample(range(90), rng.choice([1, 4, 70]))
            shuffling.shuffle(items)
            rows += [(user, f"i{item}", HOUR * number if is_timed else None) for item in items]
            names += [f"o{number}"] * len(items)
        log = log_of(rows, "purchase", line=1, order_id=pl.Series(names))
        return Fold.of(log, DAY).statistics.snapshot().encode()

    assert snapshot(1) == snapshot(2)


def test_a_name_with_endless_values_leaves_room_for_other_names():
    fold = folded(crowd("a", 3, 0))
    fold.add(log_of(crowd("a", 3_000, 0), context=pl.format('{{"visit":"{}"}}', "user_id")))
    fold.add(log_of(crowd("b", 5, 0), context=pl.lit('{"country":"DE"}')))
    labels, table = fold.statistics.labels, fold.statistics.by_context
    assert Counter(name for name, _ in labels.rows) == {"": 1, "visit": 1_024, "country": 1}
    row = np.array(labels.rows_of([("country", "DE")]))
    assert table.strongest(row, 2).tolist() == [[fold.statistics.rows["b"], 0]]
    assert np.exp2(table.totals[row]) == pytest.approx(5)
