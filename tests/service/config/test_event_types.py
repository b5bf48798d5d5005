import random

import polars as pl
import pytest

from intently.config.settings import limits
from intently.domain.events import NOW, Event, role_of
from intently.domain.log import from_histories, is_item_interest
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently.errors import InputError
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import add, eventually, ids, in_process, log_of, serving, written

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
def setting(set_event_types):
    set_event_types(SETTING)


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
def test_a_mistake_names_the_variable(set_event_types, wrong):
    set_event_types(wrong)
    with pytest.raises(InputError, match=r"(?i)event_types"):
        limits()


USUAL = {
    "hide": "refund, returned, order_refunded, Order Cancelled, cancel, item-return, thumbsDown, "
    "not_interested, Disliked, hide_post, voided, chargeback, return_requested",
    "seen": "unlike, Unfavourited, checkout_cancelled, track.skipped, unfollow",
    "ignore": "Product Removed, removeFromCart, remove_from_wishlist, view_item_list, "
    "ad_impression, Product List Viewed, view_promotion, undislike, cancel_return, "
    "page_ping, identify",
    "interest": "view, view_item, Product Viewed, add_to_cart, add_shipping_info, purchase, like, "
    "shopping, reserved, returning_visit, add_to_wishlist, select_item, "
    "Order Completed, search, 购买",
}


@pytest.mark.parametrize("role", USUAL)
def test_the_usual_names_have_their_roles_in_any_spelling(set_event_types, role):
    set_event_types(None)
    names = USUAL[role].lower().split(", ")
    assert {name: role_of(name, None) for name in names} == dict.fromkeys(names, role)


def test_a_chosen_meaning_holds_for_other_spellings_and_comes_first(set_event_types):
    set_event_types('{"Add To Cart": "seen", "refund": 2, "*": "ignore"}')
    roles = [role_of(name, None) for name in ("add_to_cart", "refund", "returned", "view", "-")]
    assert roles == ["seen", "interest", "hide", "ignore", "ignore"]


@pytest.mark.parametrize(
    ("column", "values", "lowest_liked"),
    [
        ("rating", range(1, 11), 6),
        ("Stars", [1, 2, 3, 4, 5], 3),
        ("rating", [4, 5], 4),
        ("rating", [0, 1, 1], 1),
        ("rating", [-1, 1], 1),
        ("rating", [1], 1),
        ("rating", [1, 1, 1, 1, 2, 3, 9], 1),  # Counts.
        ("rating", [1, 2, 3, 4, 5] * 50 + [500], 3),
        ("value", range(1, 11), 1),  # Amounts.
    ],
)
def test_an_import_finds_the_lower_part_of_a_rating_scale(
    set_event_types, empty_home, tmp_path, column, values, lowest_liked
):
    set_event_types(None)
    rows = "".join(f"u{n},film,{value}\n" for n, value in enumerate(values))
    path = written(tmp_path, f"user_id,item_id,{column}\n{rows}")
    options = ["--column", "value=Stars"] * (column == "Stars")
    said = in_process("import", path, "--home", empty_home.path, *options).stdout
    assert ("min_value" in said) == (column != "value")
    set_event_types(None)
    with empty_home.archive.reading() as view:
        assert view.events().filter(is_item_interest())["value"].min() == lowest_liked


def test_a_zero_for_no_rating_is_not_a_low_rating(set_event_types, empty_home):
    set_event_types(None)
    add(empty_home, "user_id,item_id,rating\nu,a,0\nu,b,0\nu,c,1\nu,d,5\n")
    with empty_home.archive.reading() as view:
        assert view.events().filter(is_item_interest())["item_id"].to_list() == [*"abd"]


def test_a_server_has_the_types_and_the_rating_scale_of_its_home(set_event_types, home):
    def strategy(**event):
        request = {"history": [{"item_id": "A1", **event}]}
        return server.post("/v1/recommendations", json=request).json()["strategy"]

    set_event_types('{"peek": "ignore"}')
    add(home, "user_id,item_id,type,rating\nlow,A1,watch,1\nhigh,A1,watch,10\n")
    set_event_types(None)
    with serving(home) as server:
        assert (server.listed("low")["strategy"], ids(server.listed("high"))[0]) == (
            "trending",
            "A2",
        )
        assert strategy(type="peek") == strategy(type="watch", value=2) == "trending"
        assert (strategy(rating=2), strategy(rating=9)) == ("trending", "personal")
        assert strategy(type="purchase", value=2) == "personal"
        set_event_types("{}")
        add(home)
        eventually(lambda: strategy(type="peek") == "personal")
