import json
import random

import polars as pl
import pytest

from intently.config.event_types import EventTypes
from intently.config.settings import limits
from intently.domain.events import NOW, Event, lifts_hide, meaning, role_of, use_event_types
from intently.domain.log import from_histories, is_item_interest
from intently.domain.ratings import with_rating_threshold
from intently.engine.engine import Engine
from intently.errors import InputError
from intently.home.importing import take_back
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import add, eventually, ids, in_process, list_request, log_of, serving, written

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
    (answer,) = Engine(bundle).recommend([list_request([Event(NOW, "A1", "rate", value=1)], 100)])
    assert answer.strategy == "trending"
    assert "A1" not in [item.item_id for item in answer.items]


def test_a_heavy_type_outweighs_a_commoner_one(tmp_path):
    rng, rows = random.Random(0), []
    for user in range(900):
        kind = "buy" if rng.random() < 0.25 else "view"
        rows += [(user, f"start{user % 5}", "view"), (user, f"{kind}{user % 5}", kind)]
    log = log_of(tmp_path, pl.DataFrame(rows, ["user_id", "item_id", "type"], orient="row"))
    engine = Engine(train(log, None, Choices.of(overrides={"fit.epochs": 10})))
    answers = engine.recommend([list_request([Event(NOW, f"start{n}")], 1) for n in range(5)])
    assert [answer.items[0].item_id for answer in answers] == [f"buy{n}" for n in range(5)]


@pytest.mark.parametrize("wrong", ['{"a": "hidden"}', '{"a": 0}', "purchase=3"])
def test_a_mistake_names_the_variable(set_event_types, wrong):
    set_event_types(wrong)
    with pytest.raises(InputError, match=r"(?i)event_types"):
        limits()


USUAL = {
    "hide": "refund, returned, order_refunded, Order Cancelled, cancel, item-return, thumbsDown, "
    "not_interested, Disliked, hide_post, voided, chargeback, return_requested, "
    "return_initiated, Return Approved, return_received, sales_return, returned_to_store, "
    "item_returned_to_store, hide_from_feed, not_relevant, dont_like, Don't Like, reject, "
    "swipe_left, ticket_refund_issued, dislike_clicked, cancel_and_refund, content_blocked",
    "seen": "unlike, Unfavourited, checkout_cancelled, track.skipped, unfollow, unwatch, "
    "unpin, unstar, unwishlist, undo_like, booking_cancelled",
    "ignore": "Product Removed, removeFromCart, remove_from_wishlist, view_item_list, "
    "ad_impression, Product List Viewed, view_promotion, undislike, cancel_return, "
    "page_ping, identify, pagehide, page_hidden, user_returned, undo_dislike, "
    "cancel_refund, payment_failed, rec_shown, ad_shown, banner_shown",
    "interest": "view, view_item, Product Viewed, add_to_cart, add_shipping_info, purchase, like, "
    "shopping, reserved, returning_visit, add_to_wishlist, select_item, "
    "Order Completed, search, 购买, view_listing, Viewed Listing, view_product_listing, "
    "playlist_view, wishlist_view, wish_list_view, list_view_click, impression_click, "
    "ad_impression_clicked, non_refundable_purchase, purchase_nonrefundable, view_refund_policy, "
    "return_to_feed, content_block, content_block_click",
}


@pytest.mark.parametrize("role", USUAL)
def test_the_usual_names_have_their_roles_in_any_spelling(set_event_types, role):
    set_event_types(None)
    names = spellings(USUAL[role])
    assert {name: role_of(name, None) for name in names} == dict.fromkeys(names, role)


def spellings(names):
    """The names as they are stored, if written as given and if written in camelCase."""
    given = names.lower().split(", ")
    return given + [name.replace("_", "").replace(" ", "") for name in given]


LIFTING = {
    True: "purchase, buy, order, Order Completed, begin_checkout, transaction, add_to_cart, "
    "Product Added, add_to_wishlist, like, favorited, save, follow, subscribe, play, watched, "
    "unhide, undislike, undo_dislike, return_cancelled, donate",
    False: "view, click, page, share, contact_support, order_shipped, order_updated, view_cart, "
    "return_approved, wishlist_click, checkout_cancelled, unlike, payment_failed, mystery",
}


@pytest.mark.parametrize("lifts", LIFTING)
def test_only_a_deliberate_interest_or_an_undoing_lifts_a_hide(set_event_types, lifts):
    set_event_types('{"donate": 2}')
    names = spellings(LIFTING[lifts])
    assert {name: lifts_hide(name, None) for name in names} == dict.fromkeys(names, lifts)


def test_a_rating_is_out_of_five_stars_until_its_scale_is_known(set_event_types):
    set_event_types(None)
    for name in spellings("rate, movie_rated, rate_movie, rating_submitted, star_rating"):
        assert (role_of(name, 2), role_of(name, 3)) == ("seen", "interest")
    assert (lifts_hide("submit_review", 2), lifts_hide("submit_review", 3)) == (False, True)
    assert role_of("view_reviews", 1) == role_of("generated", 1) == "interest"
    for values, threshold in ([1.0], 3), ([1.0, 10.0], 5.5), ([1.0] * 20, 1):
        log = pl.LazyFrame({"value": values}).with_columns(type=pl.lit("rate"))
        use_event_types(with_rating_threshold(EventTypes(), log))
        assert meaning("rate").min_value == threshold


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
        ("rating", [1, 2, 3, 4, 5] * 4 + [99, 99, 999], 3),
        ("rating", [-1, -1, 1, 2, 3, 4, 5], 3),
        ("rating", [0] * 7 + [1] * 3, 1),
        ("rating", [1] * 10 + [2] * 5 + [3, 4, 5], 3),
        ("rating", [1] * 900 + [2] * 70 + [3] * 25 + [5, 8, 13, 30], 1),  # Counts.
        ("value", range(1, 11), 1),  # Amounts.
    ],
)
def test_an_import_finds_the_lower_part_of_a_rating_scale(
    set_event_types, empty_home, tmp_path, column, values, lowest_liked
):
    set_event_types(None)
    rows = "".join(f"u{n},film,{value}\n" for n, value in enumerate(values))
    path = written(tmp_path, f"user_id,item_id,{column}\n{rows}")
    said = in_process("import", path, "--home", empty_home.path).stdout
    assert ("min_value" in said) == (column != "value")
    if column != "value":
        hint = json.loads(said.partition("INTENTLY_EVENT_TYPES='")[2].partition("'")[0])
        assert hint["view"]["min_value"] <= max(values)
    set_event_types(None)
    with empty_home.archive.reading() as view:
        assert view.events().filter(is_item_interest())["value"].min() == lowest_liked


def test_a_zero_for_no_rating_is_not_a_low_rating(set_event_types, empty_home):
    set_event_types(None)
    add(empty_home, "user_id,item_id,rating\nu,a,0\nu,b,0\nu,c,1\nu,d,5\n")
    with empty_home.archive.reading() as view:
        assert view.events().filter(is_item_interest())["item_id"].to_list() == [*"abd"]


@pytest.mark.parametrize(
    ("ratings", "unrated"),
    [
        ({"rate": [1, 5, 5], "purchase": [0]}, [("purchase", 0)]),
        ({"rate": [0, 0, 1], "purchase": [0]}, [("purchase", 0)]),
        ({"purchase": [0, 4, 5, 5]}, [("purchase", 0)]),
        ({"rate": [-1, 1, 5]}, [("rate", -1)]),
        ({"rate": [0, 5, 10, 10]}, []),
        ({"rate": [-2, -1, 1, 2]}, []),
        ({"rate": [-1, -1, 1], "review": [1, 10]}, []),
    ],
)
def test_a_code_for_not_rated_is_no_rating(tmp_path, ratings, unrated):
    given = [(kind, value) for kind, values in ratings.items() for value in values]
    rows = "".join(f"u,a,{kind},{value}\n" for kind, value in given)
    read = log_of(tmp_path, f"user_id,item_id,type,rating\n{rows}")["value"]
    assert [row for row, value in zip(given, read, strict=True) if value is None] == unrated


def test_a_scale_is_of_one_type_and_is_undone_with_its_import(set_event_types, empty_home):
    def thresholds():
        types = empty_home.archive.contents().event_types
        return [types.meaning(name).min_value for name in ("rate", "review", "buy")]

    set_event_types(None)
    header = "user_id,item_id,type,rating\n"
    add(empty_home, "user_id,item_id,type,value\nu,a,buy,2\n")
    add(empty_home, f"{header}u,a,rate,1\nu,b,rate,5\nu,a,review,1\nu,b,review,10\n")
    assert thresholds() == [3, 5.5, None]
    for _ in range(2):
        add(empty_home, f"{header}v,a,rate,9\nv,b,rate,10\nv,a,buy,5\n")
    assert thresholds() == [5.5, 5.5, 3]
    take_back(empty_home.archive, 3)
    assert thresholds() == [3, 5.5, None]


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
