"""Joining visitors, erasing users and taking imports back: Redis and the archive must agree."""

import time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intently.contract.events import NOW, SECOND, Event
from intently.contract.log import histories
from intently.home.importing import take_back
from intently.home.layout import Home
from intently.jobs.sync import Sync
from intently.store.store import Store
from tests.clusters import client_of
from tests.support import add, archived, with_store, work

HEADER = "user_id,anonymous_id,item_id,timestamp,type\n"


def post(url, home, *events):
    return with_store(url, lambda store: store.histories.post(events), home)


def erase(url, home, user_id):
    with_store(url, lambda store: store.histories.erase(user_id), home)


def in_redis(url, users="uvwx"):
    return spelled(with_store(url, lambda store: store.histories.of(users)).items())


def in_archive(home):
    with home.archive.reading() as view:
        return spelled(histories(view.events()))


def spelled(users):
    return {user: "".join(event.item_id for event in own) for user, own in users if own}


@pytest.fixture
def home(empty_home):
    add(empty_home)
    return empty_home


LOGINS = [("u", ""), ("v", ""), ("w", ""), ("u", "v"), ("x", "v"), ("u", "w")]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(LOGINS), max_size=12), st.integers(1, 5), st.booleans())
@pytest.mark.slow
def test_a_visitors_events_go_to_their_next_login(redis_url, tmp_path_factory, rows, size, posted):
    client_of(redis_url).flushall()
    home = Home(tmp_path_factory.mktemp("h") / "home")
    add(home)
    events = [
        (user, Event((n + 1) * SECOND, chr(97 + n), anonymous_id=visitor))
        for n, (user, visitor) in enumerate(rows)
    ]
    expected = {}
    for user, event in events:
        own = expected.get(user, "") + expected.pop(event.anonymous_id, "") + event.item_id
        expected[user] = "".join(sorted(own))
    for first in range(0, len(events), size):
        some = events[first : first + size]
        if posted:
            post(redis_url, home, *some)
        else:
            lines = (f"{u},{e.anonymous_id},{e.item_id},{e.time // SECOND},\n" for u, e in some)
            add(home, HEADER + "".join(lines))
        work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == expected


def test_a_retry_after_the_join_adds_nothing_and_takes_nothing_from_the_next_visitor(
    redis_url, home
):
    visit = "v", Event(NOW, "a", event_id="e")
    login = "u", Event(NOW, "", "identify", event_id="login", anonymous_id="v")
    post(redis_url, home, visit, login, ("v", Event(NOW, "b")))
    assert post(redis_url, home, visit, login) == 0
    assert in_redis(redis_url) == {"u": "a", "v": "b"}


def login(user, second):
    return user, Event(second * SECOND, "", "identify", anonymous_id="v")


def test_a_batch_counts_in_the_order_of_its_times(redis_url, home):
    post(redis_url, home, login("u", 10), ("v", Event(5 * SECOND, "a")))
    assert in_redis(redis_url) == {"u": "a"}


@pytest.mark.parametrize("rounds", [(), (0,), (1,), (0, 1)])
def test_an_event_posted_after_its_login_goes_to_that_user_not_the_next(redis_url, home, rounds):
    visits = ("v", Event(5 * SECOND, "a")), ("v", Event(20 * SECOND, "b"))
    for number, batch in enumerate([[login("u", 10)], visits, [login("x", 500)]]):
        post(redis_url, home, *batch)
        if number in (*rounds, 2):
            work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a", "x": "b"}


def test_a_visit_precedes_a_login_of_the_same_time(redis_url, home):
    post(redis_url, home, ("v", Event(SECOND, "a")), ("u", Event(SECOND, "b", anonymous_id="v")))
    assert in_redis(redis_url) == {"u": "ab"}


@settings(max_examples=25)
@given(st.lists(st.sampled_from(LOGINS), max_size=7), st.integers(1, 3), st.randoms())
@pytest.mark.slow
def test_redis_ends_as_the_archive_in_whatever_order_posts_come(
    redis_url, tmp_path_factory, rows, size, rng
):
    client_of(redis_url).flushall()
    add(home := Home(tmp_path_factory.mktemp("h") / "home"))
    events = [
        (user, Event((n + 1) * SECOND, chr(97 + n), anonymous_id=visitor))
        for n, (user, visitor) in enumerate(rows)
    ]
    rng.shuffle(events)
    for first in range(0, len(events), size):
        post(redis_url, home, *events[first : first + size])
        work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home)


def test_a_late_login_takes_its_events_from_the_next_user(redis_url, home):
    for event in ("v", Event(3 * SECOND, "a")), login("x", 20), login("u", 5):
        post(redis_url, home, event)
        work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a", "x": ""}


def test_two_logins_on_one_computer_do_not_double_its_untimed_events(redis_url, home):
    add(home, "user_id,item_id\nv,a\n")
    work(redis_url, home, Sync.settle)
    post(redis_url, home, login("u", 5), login("x", 20))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a", "x": ""}


OLD_FILE = HEADER + ",v,a,1,\nu,v,,2,identify\nu,,b,3,\nx,,c,4,\n"


@pytest.mark.parametrize("filled", [True, False])
def test_an_erased_user_and_their_visitor_are_gone_and_stay_gone(redis_url, home, filled):
    add(home, OLD_FILE)
    if filled:
        work(redis_url, home, Sync.settle)
    future = int(time.time() + 3000) * SECOND
    post(redis_url, home, ("w", Event(NOW, "d")), ("u", Event(future, "e", anonymous_id="w")))
    for _ in range(2):
        erase(redis_url, home, "u")
    assert "u" not in in_redis(redis_url)
    assert post(redis_url, home, ("u", Event(5, "old")), ("u", Event(NOW, "z"))) == 1
    work(redis_url, home, Sync.settle)
    assert add(home, OLD_FILE) == 0
    for _ in range(2):
        work(redis_url, home, Sync.settle)
        assert in_redis(redis_url) == in_archive(home) == {"u": "z", "x": "c"}
        client_of(redis_url).flushall()
    files = map(pl.read_parquet, home.archive.folder.glob("*.parquet"))
    assert sum(file.height for file in files if "user_id" in file) == 2


def test_an_erasure_that_comes_again_after_a_crash_spares_later_events(
    redis_url, home, monkeypatch
):
    erase(redis_url, home, "u")
    with monkeypatch.context() as patch:
        patch.delattr(Store, "forget")
        with pytest.raises(AttributeError):
            work(redis_url, home, Sync.archive_posted)
    add(home, HEADER + f"u,,a,{time.time() + 1},\n")
    work(redis_url, home, Sync.settle)
    assert in_archive(home) == {"u": "a"}


def test_an_event_in_the_same_whole_second_as_the_erasure_starts_a_new_user(redis_url, home):
    erase(redis_url, home, "u")
    assert post(redis_url, home, ("u", Event(int(time.time()) * SECOND, "a"))) == 1
    work(redis_url, home, Sync.settle)
    assert in_archive(home) == {"u": "a"}


@pytest.mark.parametrize("archived_first", [True, False])
def test_erasing_one_user_of_a_shared_computer_leaves_the_other_whole(
    redis_url, home, archived_first
):
    for user, item in "ua", "xb":
        post(redis_url, home, ("v", Event(NOW, item)))
        post(redis_url, home, (user, Event(NOW, "", "identify", anonymous_id="v")))
    post(redis_url, home, ("v", Event(NOW, "c")))
    if archived_first:
        work(redis_url, home, Sync.settle)
    erase(redis_url, home, "u")
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"x": "b"}
    assert archived(home).select("user_id", "anonymous_id").unique().rows() == [("x", None)]
    left = with_store(redis_url, lambda store: store.histories.of("x"))["x"]
    assert [event.anonymous_id for event in left] == ["", ""]


def test_an_erased_event_stays_out_though_dated_ahead_or_posted_to_an_emptied_redis(
    redis_url, home
):
    ahead = HEADER + f"u,,a,{int(time.time()) + 7200},\n"
    add(home, ahead)
    erase(redis_url, home, "u")
    work(redis_url, home, Sync.settle)
    assert add(home, ahead) == 0
    client_of(redis_url).flushall()
    work(redis_url, home, Sync.settle)
    assert post(redis_url, home, ("u", Event(5, "old"))) == 0


def test_undoing_an_import_spares_a_posted_event_that_it_had_too(redis_url, home):
    post(redis_url, home, ("u", Event(SECOND, "a")))
    add(home, HEADER + "u,,a,1,\nu,,b,2,\n")
    work(redis_url, home, Sync.settle)
    assert in_archive(home) == {"u": "ab"}
    take_back(home.archive, 1)
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a"}


def test_taking_an_import_back_leaves_live_events_and_undoes_its_joins(redis_url, home):
    add(home, HEADER + ",v,a,1,\n", "item_id,price\na,1\n")
    add(home, HEADER + "u,v,b,2,\nx,,c,3,\n", "item_id,price\na,2\n")
    post(redis_url, home, ("u", Event(NOW, "d")))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == {"u": "abd", "x": "c"}
    take_back(home.archive, 2)
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "d", "v": "a"}
    assert not home.archive.contents().withdrawn
    with home.archive.reading() as view:
        assert view.items().listed["a"]["price"] == 1
    assert archived(home).height == 2
