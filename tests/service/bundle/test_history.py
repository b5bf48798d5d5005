import pytest

from intently.domain.events import NOW, SECOND, Event
from intently.domain.history import History
from intently.search.text import words


def test_a_repeat_within_seconds_counts_once_and_a_later_one_counts():
    times = [(0, "A"), (1, "B"), (2, "A"), (3600, "A")]
    events = [Event(time * SECOND, item) for time, item in times]
    assert History.of(events).interests == [events[0], events[1], events[3]]


def test_repeats_without_times_or_of_another_type_count():
    events = [Event(NOW, "A"), Event(NOW, "A"), Event(0, "A"), Event(1, "A", "purchase")]
    assert History.of(events).interests == events


@pytest.mark.parametrize("kind", ["dislike", "return", "impression", "remove_from_cart"])
def test_types_that_are_no_interest_are_no_steps(bundle, kind):
    assert not bundle.vocabulary.steps([Event(0, "A1", kind)])


def test_exclude_seen_names_types_in_any_spelling():
    history = History.of([Event(NOW, "A", "add_to_cart"), Event(NOW, "B")])
    assert history.items_of(["AddToCart"]) == ["A"]


def test_a_search_is_a_step_and_its_click_is_another(bundle):
    vocabulary = bundle.vocabulary
    events = [Event(0, "A1", "search", "tea"), Event(1, "", "search", "zzz"), Event(2, "unknown")]
    query, row = (steps := vocabulary.steps(events)).newest_rows(10)
    assert (steps.query(query), row) == ("tea", vocabulary.rows["A1"])


def test_a_query_is_mostly_the_item_with_all_its_words(bundle):
    rows, shares = bundle.vocabulary.text_index.blend("LEATHER b7")
    assert bundle.vocabulary.item_ids[rows[0]] == "B7"
    assert shares[0] > 0.9
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crème BRÛLÉE, 2-pack", ["creme", "brulee", "2", "pack"]),
        ("Boxes, glasses, berries: cookies, cookie", ["box", "glass", "berry", "cooky", "cooky"]),
        ("Чай", ["чаи"]),
        ("緑茶 set", ["緑", "茶", "緑茶", "set"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_a_return_holds_against_its_own_order_and_a_low_rating_until_a_good_one():
    sale, again = (Event(5, "A", "purchase", order_id=name, line=1) for name in "12")
    refund = Event(5, "A", "return", order_id="1", line=-1)
    assert History.of([sale, refund]).hides == History.of([refund, sale]).hides == [("A", True)]
    assert History.of([refund, again]).hides[-1] == ("A", False)
    low, high = (Event(5, "A", "rate", value=stars) for stars in (1, 5))
    assert [History.of(two).rated_low for two in ([high, low], [low, high])] == [{"A"}, set()]


def test_purchase_stands_for_any_sale():
    events = [Event(1, "A", "paid", order_id="1", line=1), Event(2, "B", "buy"), Event(3, "C")]
    assert History.of(events).items_of(["purchase"]) == ["A", "B"]
