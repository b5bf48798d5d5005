import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.events import DAY
from intently.stats import recent, statistics
from intently.stats.clock import USUAL_HALF_LIFE, half_life_of
from intently.stats.statistics import EVER, FOLLOWED, TRENDING, USERS, Statistics, Update
from tests.service.stats.logs import A_DAY, HOUR, crowd, folded, log_of


def count(fold, item, column=TRENDING):
    return fold.statistics.counts(fold.statistics.rows.get(item, 0), column).item()


def followed(fold, item, follower):
    tables = fold.statistics
    is_link = tables.links.neighbours[row := tables.rows[item]] == tables.rows[follower]
    return np.exp2(tables.links.counts[row, is_link, FOLLOWED]).sum()


def people(seed, events=300):
    rng = random.Random(seed)
    return [(f"u{rng.randrange(40)}", f"i{rng.randrange(12)}", 600 * n) for n in range(events)]


def test_a_count_halves_in_each_half_life():
    fold = folded(crowd("old", 100, 0), crowd("new", 40, A_DAY))
    assert [count(fold, "old"), count(fold, "new")] == pytest.approx([50, 40])
    assert count(fold, "old", EVER) == pytest.approx(100)


def test_an_event_counts_by_the_weight_of_its_type(set_event_types):
    set_event_types('{"purchase": 3}')
    fold = folded(crowd("viewed", 10, 0))
    fold.add(log_of(crowd("bought", 10, 0), "purchase"))
    fold.add(log_of(crowd("returned", 10, 0), "return"))
    counts = [count(fold, item) for item in ("bought", "viewed", "returned")]
    assert counts == pytest.approx([30, 10, 0])


@given(st.integers(0, 99), st.lists(st.integers(1, 299), max_size=4, unique=True))
def test_the_counts_do_not_depend_on_how_the_stream_is_cut(seed, cuts):
    rows, items = people(seed), [f"i{n}" for n in range(12)]
    bounds = zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)
    whole, parts = folded(rows), folded(*(rows[first:last] for first, last in bounds))
    for column, tolerance in (EVER, 1e-6), (TRENDING, 0.05):  # The newest wait for the clock.
        assert [count(parts, item, column) for item in items] == pytest.approx(
            [count(whole, item, column) for item in items], tolerance
        )


@given(st.integers(0, 99))
def test_a_server_that_applies_the_updates_has_the_worker_s_statistics(seed):
    rows = people(seed)
    fold = folded(rows[:20])
    served = Statistics.decode(fold.statistics.snapshot().encode())
    for first in range(20, 300, 70):
        served.apply(Update.decode(fold.add(log_of(rows[first : first + 70])).encode()))
    assert served.snapshot().encode() == fold.statistics.snapshot().encode()


def test_the_item_that_came_next_is_linked_more_than_later_ones():
    walks = [(f"u{user}", item, 60 * n) for user in range(5) for n, item in enumerate("abc")]
    fold = folded(walks)
    assert followed(fold, "a", "b") == pytest.approx(5)
    assert followed(fold, "a", "b") > followed(fold, "a", "c") > followed(fold, "b", "a") == 0


@pytest.mark.parametrize("at_once", [1, 500])
def test_one_user_however_busy_makes_no_trend_and_no_link(at_once):
    busy = [("busy", "ab"[n % 2], 120 * n) for n in range(500)]
    fold = folded(crowd("liked", 20, 0), *(busy[n : n + at_once] for n in range(0, 500, at_once)))
    assert fold.statistics.items[fold.statistics.rows["a"], USERS] == pytest.approx(1)
    assert count(fold, "a") < 2 < count(fold, "liked")
    assert followed(fold, "a", "b") < 6


def test_ids_that_are_faster_than_people_count_for_little():
    rng, items = random.Random(0), [f"i{n}" for n in range(60)]

    def mean_count(pause):
        rows = [
            (f"u{u}", i, pause * n) for u in range(20) for n, i in enumerate(rng.sample(items, 60))
        ]
        rows.sort(key=lambda row: row[2])
        fold = folded(*(rows[first : first + 40] for first in range(0, len(rows), 40)))
        return np.mean([count(fold, item, EVER) for item in items])

    assert mean_count(pause=20) == pytest.approx(20)
    assert mean_count(pause=0.2) < 0.2


def test_ids_that_copy_a_long_path_count_for_little_and_those_with_a_short_one_in_full():
    def counted(length):
        paths = [[(f"u{u}", f"i{n}", 60 * n) for n in range(length)] for u in range(300)]
        return count(folded(*paths[:20], sum(paths[20:], [])), "i0", EVER)  # noqa: RUF017

    assert counted(3) == pytest.approx(300)
    assert counted(10) < 6


@pytest.mark.parametrize(("lines", "pause"), [(80, 0), (35, 1e-6)])
def test_the_lines_of_an_order_are_not_haste(lines, pause):
    fold = folded([("buyer", f"i{n}", pause * n) for n in range(lines)])
    assert count(fold, "i0") == pytest.approx(1)


def test_a_bot_loses_its_links_even_in_a_round_that_is_sampled():
    fold = folded([(f"bot{u}", item, n) for u in range(4) for n, item in enumerate("pq")])
    flood = [(f"bot{n % 4}", f"i{n}", 2 + n / 1000) for n in range(4_000)]
    fold.add(log_of(flood), most_linked=1)
    assert followed(fold, "p", "q") < 0.01


@pytest.mark.parametrize("error", [-3_000 * A_DAY, 900 * A_DAY])
def test_one_wrong_timestamp_moves_nothing(error):
    fold = folded(crowd("liked", 20, 0), [("clock", "late", error)])
    assert count(fold, "liked") == pytest.approx(20)
    assert count(fold, "late") <= 1


def test_after_a_long_gap_the_old_counts_serve_until_there_are_new_ones():
    fold = folded(crowd("old", 400, 0), crowd("new", 20, 700 * A_DAY))
    assert [count(fold, "old"), count(fold, "new")] == pytest.approx([100, 20])


def test_without_times_the_ends_of_histories_count_most():
    fold = folded([(f"u{user}", f"i{n}", None) for user in range(10) for n in range(17)])
    assert [count(fold, "i0"), count(fold, "i16")] == pytest.approx([5, 10])


@pytest.mark.parametrize(
    ("visit", "later_is_newer"), [("aba", True), ("ab", False), ("ab" * 9, False)]
)
def test_without_times_only_a_clickstream_s_later_rows_are_newer(visit, later_is_newer):
    rows = [
        (f"{part}{user}", f"{part} {item}", None)
        for part in ("early", "late")
        for user in range(50)
        for item in visit
    ]
    fold = folded(rows)
    ratio = count(fold, "late b") / count(fold, "early b")
    assert ratio == pytest.approx(64 if later_is_newer else 1, 0.05)


def test_the_half_life_follows_how_fast_items_come_and_go():
    def half_life(life):
        return half_life_of(log_of([(f"u{n}", f"i{n // 50}", life * n / 50) for n in range(2000)]))

    assert half_life(HOUR) < half_life(A_DAY) < DAY < half_life(100 * A_DAY)
    assert half_life_of(log_of([("u", "a", None)])) == USUAL_HALF_LIFE


def test_memory_is_bounded_however_many_items_and_events_come(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_LINKS", 64 * 100)
    monkeypatch.setattr(recent, "REMEMBERED", 200)
    batches = [[(f"u{n}-{m % 30}", f"i{n}-{m}", n) for m in range(90)] for n in range(30)]
    fold = folded(crowd("liked", 20, 0), *batches)
    assert fold.statistics.is_full
    assert fold.statistics.links.neighbours.size <= 64 * 100 * 9 / 8
    assert len(fold._recent._buffer.user) <= 300
    assert len(folded(people(0, 2_000))._recent._buffer.user) <= 300
    assert count(fold, "liked", EVER) == pytest.approx(20)
