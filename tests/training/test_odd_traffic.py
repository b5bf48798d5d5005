"""Crawlers and campaigns must not decide which model goes live, and a real change of taste must."""

import random
import shutil

import numpy as np
import polars as pl
import pytest

from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.home.importing import take_back
from intently.home.layout import Home
from intently_training.data.shop import generate_shop
from intently_training.publish import train_and_publish
from intently_training.trainer.choices import Choices
from tests.support import add, list_request, log_of, walks

END, DAY = 1_790_000_000, 86_400
EVENTS, ITEMS = generate_shop(visitors=1_100, until=END)
VISITOR = pl.col("user_id").str.strip_prefix("visitor-").cast(int)
PAST, UNSEEN = EVENTS.filter(VISITOR <= 800), EVENTS.filter(VISITOR > 800)
SHUFFLED = random.Random(0).sample(ITEMS["item_id"].to_list(), ITEMS.height)
NEW_TASTE = pl.col("item_id").replace(ITEMS["item_id"], SHUFFLED)
NEXT_WEEKS = END + (pl.col("timestamp") - END + 90 * DAY) // 4
QUICK = {"fit.epochs": 4, "ranker.fit.epochs": 4}


def as_events(rows):
    given = pl.DataFrame(rows, EVENTS.columns[:5], orient="row")
    return pl.concat([EVENTS.clear(), given], how="diagonal_relaxed")


def crawl(ids, item_ids, *, in_order=True, first=END, spread=3_600, pause=10):
    """Each id views ten of the items."""
    rng, rows = random.Random(0), []
    for number in range(ids):
        start, time = rng.randrange(len(item_ids)), first + rng.randrange(spread)
        path = (item_ids * 2)[start : start + 10] if in_order else rng.sample(item_ids, 10)
        rows += [(f"bot{number}", time + n * pause, "view", i, None) for n, i in enumerate(path)]
    return as_events(rows)


def campaign():
    """Within 18 hours, 800 old and new visitors view up to eight teas apiece."""
    rng, rows = random.Random(0), []
    teas = ITEMS.filter(pl.col("item_id").str.contains("(teapot|green-tea)$"))["item_id"].to_list()
    appeal = [rng.lognormvariate(0, 1) for _ in teas]
    for number in rng.sample(range(1, 801), 500) + list(range(2_000, 2_300)):
        time = END + rng.randrange(18 * 3_600)
        path = dict.fromkeys(rng.choices(teas, appeal, k=rng.randint(3, 8)))
        rows += [(f"visitor-{number}", time + n * 30, "view", i, None) for n, i in enumerate(path)]
    return as_events(rows)


def polling(item_ids):
    """For three days, 25 ids view all the items every four hours."""
    rows = [
        (f"bot{number}", END - turn * DAY // 6 + number * 300 + n * 7, "view", item_id, None)
        for number in range(25)
        for turn in range(18)
        for n, item_id in enumerate(item_ids)
    ]
    return as_events(rows)


def trained(home, settings=None):
    return train_and_publish(home, Choices.of(overrides=QUICK | (settings or {})), "cpu")


def hit_rate(home, events):
    """Of the live model's default lists, for the first view of each item but a user's first."""
    requests, targets = [], []
    for _, history in histories(log_of(home.path.parent, events.filter(type="view"))):
        requests += [list_request(history[:position]) for position in range(1, len(history))]
        targets += [event.item_id for event in history[1:]]
    answers = Engine(home.models.bundle()).recommend(requests[:1_500])
    return np.mean([t in ids_of(answer) for t, answer in zip(targets, answers, strict=False)])


def trending(home):
    return ids_of(*Engine(home.models.bundle()).recommend([list_request([])]))


def ids_of(answer):
    return {item.item_id for item in answer.items}


@pytest.fixture
def shop_home(once, tmp_path):
    def make(folder):
        folder.mkdir()
        add(home := Home(folder / "home"), PAST, ITEMS)
        trained(home)

    return Home(shutil.copytree(once("regulars", make) / "home", tmp_path / "home"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "traffic",
    [
        pytest.param(lambda: crawl(1_500, SHUFFLED[:30]), id="a cycle of a few items"),
        pytest.param(
            lambda: crawl(400, SHUFFLED[:20], in_order=False, first=END - 9 * DAY, pause=DAY // 2),
            id="random order, by ids that last for days",
        ),
        pytest.param(lambda: crawl(800, SHUFFLED[:600]), id="too many items to tell from people"),
    ],
)
def test_a_crawler_changes_neither_real_visitors_lists_nor_the_trend(shop_home, traffic):
    before, trend = hit_rate(shop_home, UNSEEN), trending(shop_home)
    add(shop_home, traffic())
    trained(shop_home)
    assert hit_rate(shop_home, UNSEEN) > 0.9 * before
    assert len(trending(shop_home) & trend) >= 7


@pytest.mark.slow
def test_a_one_day_campaign_trends_but_leaves_ordinary_visitors_their_lists(shop_home):
    before, traffic = hit_rate(shop_home, UNSEEN), campaign()
    add(shop_home, traffic)
    shop_home.models.promote(trained(shop_home).model)  # The gate holds some such models back.
    assert hit_rate(shop_home, UNSEEN) > 0.9 * before
    assert trending(shop_home) & set(traffic["item_id"])


@pytest.mark.slow
def test_a_few_ids_that_poll_neither_block_a_retraining_nor_set_the_trend(shop_home):
    before, trend = hit_rate(shop_home, UNSEEN), trending(shop_home)
    add(shop_home, polling(SHUFFLED[:30]))
    assert trained(shop_home).promoted
    assert hit_rate(shop_home, UNSEEN) > 0.9 * before
    assert len(trending(shop_home) & trend) >= 7


@pytest.mark.slow
def test_old_users_new_taste_gets_its_model_beside_a_crawler_that_never_stops(shop_home):
    changed = PAST.filter(VISITOR <= 600).with_columns(NEW_TASTE, timestamp=NEXT_WEEKS)
    add(shop_home, pl.concat([changed, crawl(1_500, SHUFFLED[:30], spread=25 * DAY)]))
    before = hit_rate(shop_home, UNSEEN.with_columns(NEW_TASTE))
    assert trained(shop_home).promoted
    assert hit_rate(shop_home, UNSEEN.with_columns(NEW_TASTE)) > 3 * before
    assert len(trending(shop_home) & set(SHUFFLED[:30])) <= 3


@pytest.mark.slow
def test_a_new_cohort_on_new_items_gets_its_model(shop_home):
    episodes = [f"episode-{n}" for n in range(30)]
    listed = pl.concat([ITEMS, pl.DataFrame({"item_id": episodes})], how="diagonal")
    add(shop_home, crawl(400, episodes, spread=5 * DAY), listed, append=True)
    assert trained(shop_home).promoted
    assert hit_rate(shop_home, crawl(50, episodes)) > 0.9


def test_a_log_of_single_visits_gets_its_model_when_they_change(home):
    backwards = walks(400).with_columns(
        pl.col("user_id") + "+", timestamp=2 * 1_700_000_000 + DAY - pl.col("timestamp")
    )
    add(home, backwards)
    outcome = trained(home, {"fit.epochs": 12})
    assert (outcome.promoted, outcome.reason.startswith("Better than")) == (True, True)


@pytest.mark.slow
def test_undoing_an_import_lets_the_clean_model_replace_one_that_was_promoted_by_hand(shop_home):
    before = hit_rate(shop_home, UNSEEN)
    add(shop_home, crawl(800, SHUFFLED[:600], pause=DAY // 2))
    shop_home.models.promote(trained(shop_home).model)
    take_back(shop_home.archive, 2)
    assert trained(shop_home).promoted
    assert hit_rate(shop_home, UNSEEN) > 0.9 * before
