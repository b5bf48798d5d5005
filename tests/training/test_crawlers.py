import random

import polars as pl
import pytest

from intently_training.data.bursts import Audience
from intently_training.data.crawlers import crawler_ids
from tests.support import log_of, walks

END, DAY = 1_790_000_000, 86_400


def with_visits(log, paths, time=lambda number: END):
    """The log, and then one new id for each path."""
    rows = [
        (f"new{number}", item_id, "view", time(number))
        for number, path in enumerate(paths)
        for item_id in path
    ]
    visits = pl.DataFrame(rows, ["user_id", "item_id", "type", "timestamp"], orient="row")
    seconds = pl.col("timestamp").cast(pl.Int64)
    visits = visits.with_columns(timestamp=(seconds * 10**6).cast(log["timestamp"].dtype))
    return pl.concat([log, visits], how="diagonal").with_columns(arrival=pl.int_range(pl.len()))


def samples(item_ids, count, length):
    rng = random.Random(0)
    return [rng.sample(item_ids, length) for _ in range(count)]


@pytest.fixture(scope="module")
def log(shop):
    return shop[0]


@pytest.fixture(scope="module")
def item_ids(log):
    return log["item_id"].drop_nulls().unique(maintain_order=True).to_list()


@pytest.mark.parametrize(
    ("ids", "items", "views"), [(60, 8, 4), (300, 30, 10), (5_000, 50, 3), (900, 120, 9)]
)
def test_ids_that_keep_to_a_few_old_items_are_a_crawler(log, item_ids, ids, items, views):
    found = crawler_ids(with_visits(log, samples(item_ids[::9][:items], ids, views)))
    assert found.str.starts_with("new").sum() == ids
    assert len(found) <= ids + 2


def test_people_are_no_crawler_even_on_one_path_or_on_new_items(log, tmp_path):
    episodes = [f"episode-{n}" for n in range(12)]
    assert crawler_ids(with_visits(log, [episodes] * 500)).is_empty()
    assert crawler_ids(log_of(tmp_path, walks(2_000))).is_empty()


@pytest.mark.parametrize("time", [END + DAY, END - 30 * DAY, None])
def test_a_days_one_day_ids_beyond_the_usual_are_a_burst(log, item_ids, time):
    assert len(Audience.of(log).burst_ids) < 15
    burst = Audience.of(with_visits(log, samples(item_ids, 200, 10), lambda _: time)).burst_ids
    assert burst.str.starts_with("new").sum() > 190


def test_single_visits_that_outlast_the_returning_users_are_the_new_audience(log, item_ids):
    def audience(days):
        visits = samples(item_ids, 600, 5)
        return Audience.of(with_visits(log, visits, lambda number: END + number % days * DAY))

    assert len(audience(days=10).burst_ids) > 400
    assert (audience(days=20).returning_ids, len(audience(days=20).burst_ids)) == (None, 0)
