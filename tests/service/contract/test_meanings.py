import random

import polars as pl
import pytest

from intently.contract.errors import InputError
from intently.contract.events import NOW, Event, role_of
from intently.contract.log import from_histories, is_item_interest
from intently.contract.settings import limits
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently_training.choices import Choices
from intently_training.pipeline import train
from tests.support import log_of

SETTING = '{"Skip": "hide", "ping": "ignore", "return": 1, "rate": {"min_value": 4}, "buy": 20}'
ROLES = {
    ("skip", None): "hide",
    ("dislike", None): "hide",
    ("ping", None): "ignore",
    ("return", None): "interest",
    ("rate", 3.0): "seen",
    ("rate", 4.0): "interest",
    ("rate", None): "interest",
    ("view", 1.0): "interest",
}


@pytest.fixture(autouse=True)
def setting(monkeypatch):
    monkeypatch.setenv("INTENTLY_EVENT_TYPES", SETTING)
    limits.cache_clear()
    role_of.cache_clear()
    yield
    limits.cache_clear()
    role_of.cache_clear()


def test_an_event_and_a_row_have_the_same_role():
    events = [Event(1, "a", kind, value=value) for kind, value in ROLES]
    assert [role_of(event.type, event.value) for event in events] == list(ROLES.values())
    rows = from_histories([("u", events)]).select(is_item_interest()).to_series()
    assert rows.to_list() == [role == "interest" for role in ROLES.values()]


def test_a_low_rating_is_seen_but_steers_nothing(bundle):
    (answer,) = Engine(bundle).recommend([Ask([Event(NOW, "A1", "rate", value=1)], 100)])
    assert answer.strategy == "trending"
    assert "A1" not in [pick.item_id for pick in answer.picks]


def test_a_heavy_type_outweighs_a_commoner_one(tmp_path):
    rng, rows = random.Random(0), []
    for user in range(900):
        kind = "buy" if rng.random() < 0.25 else "view"
        rows += [(user, f"start{user % 5}", "view"), (user, f"{kind}{user % 5}", kind)]
    log = log_of(tmp_path, pl.DataFrame(rows, ["user_id", "item_id", "type"], orient="row"))
    engine = Engine(train(log, None, Choices.of(overrides={"fit.epochs": 10})))
    answers = engine.recommend([Ask([Event(NOW, f"start{n}")], 1) for n in range(5)])
    assert [answer.picks[0].item_id for answer in answers] == [f"buy{n}" for n in range(5)]


@pytest.mark.parametrize("wrong", ['{"a": "hidden"}', '{"a": 0}', "purchase=3"])
def test_a_mistake_names_the_variable(monkeypatch, wrong):
    monkeypatch.setenv("INTENTLY_EVENT_TYPES", wrong)
    with pytest.raises(InputError, match=r"(?i)event_types"):
        limits()
