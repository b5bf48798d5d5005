"""Stitching visitors and undoing imports: Redis and the archive must agree."""

import itertools
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intently.domain.events import NOW, SECOND, Event
from intently.domain.log import histories
from intently.home.importing import take_back
from intently.home.layout import Home
from intently.store.histories import Histories
from intently.worker.sync import Sync
from tests.clusters import client_of, clock_was_ahead
from tests.people import HEADER, erase, in_archive, in_redis, post
from tests.support import add, archived, with_store, work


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
            ids = (f",{u}" if u in "vw" else f"{u},{e.anonymous_id}" for u, e in some)
            lines = (f"{next(ids)},{e.item_id},{e.time // SECOND},\n" for _, e in some)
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
    add(home, "anonymous_id,item_id\nv,a\n")
    work(redis_url, home, Sync.settle)
    post(redis_url, home, login("u", 5), login("x", 20))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a", "x": ""}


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
    add(home, HEADER + "u,v,b,2,\nx,,c,3,\n", "item_id,price,campaign\na,2,xmas\n")
    post(redis_url, home, ("u", Event(NOW, "d")))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == {"u": "abd", "x": "c"}
    take_back(home.archive, 2)
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "d", "v": "a"}
    assert not home.archive.contents().withdrawn
    with home.archive.reading() as view:
        assert view.items().listed["a"] == {"available": True, "price": 1}
        assert "campaign" in view.items().field_names  # So that a filter on it is no error.
    assert archived(home).height == 2


def test_a_login_takes_only_what_was_sent_under_an_anonymous_id_alone(redis_url, home):
    post(redis_url, home, ("x", Event(NOW, "a")), ("x", Event(NOW, "b", anonymous_id="x")))
    add(home, HEADER + "y,,c,1,\nu,y,,2,identify\n")
    post(redis_url, home, ("u", Event(NOW, "", "identify", anonymous_id="x")))
    assert in_redis(redis_url) == {"u": "b", "x": "a"}
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url, "uxy") == in_archive(home) == {"u": "b", "x": "a", "y": "c"}


@pytest.mark.parametrize("user", "uxyz")
def test_equal_times_keep_their_order_through_a_refill(redis_url, home, user):
    logins = [(user, Event(SECOND, item, anonymous_id=v)) for item, v in ("dv", "ew")]
    events = [(user, Event(SECOND, "a")), ("v", Event(SECOND, "b")), ("w", Event(SECOND, "c"))]
    post(redis_url, home, *events, *logins)
    posted = in_redis(redis_url, [user])
    work(redis_url, home, Sync.settle)
    client_of(redis_url).flushall()
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url, [user]) == in_archive(home) == posted == {user: "cbade"}


def test_a_login_follows_its_visit_though_the_clock_was_set_back(redis_url, home):
    post(redis_url, home, ("v", Event(clock_was_ahead(redis_url), "a")))
    post(redis_url, home, ("u", Event(NOW, "b", anonymous_id="v")))
    post(redis_url, home, ("u", Event(NOW, "c")))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "abc"}


def test_an_event_dated_ahead_does_not_give_a_user_the_next_persons_visit(redis_url, home):
    post(redis_url, home, ("u", Event(int(time.time() + 3600) * SECOND, "z")))
    post(redis_url, home, ("u", Event(NOW, "a", anonymous_id="v")))
    post(redis_url, home, ("v", Event(NOW, "b")))
    post(redis_url, home, ("x", Event(NOW, "c", anonymous_id="v")))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "az", "x": "bc"}


def test_an_event_sent_anonymously_and_again_with_the_login_counts_once(redis_url, home):
    post(redis_url, home, ("v", Event(NOW, "a", event_id="e")))
    post(redis_url, home, ("u", Event(NOW, "a", event_id="e", anonymous_id="v")))
    assert in_redis(redis_url) == {"u": "a"}
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "a"}


def test_the_worker_finishes_a_move_that_was_cut_short(redis_url, home, monkeypatch):
    post(redis_url, home, ("v", Event(NOW, "a")))
    work(redis_url, home, Sync.settle)
    with monkeypatch.context() as patch:
        patch.delattr(Histories, "of")
        with pytest.raises(AttributeError):
            post(redis_url, home, ("u", Event(NOW, "b", anonymous_id="v")))
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "ab"}


@pytest.mark.parametrize("moment", ["before the read", "after the read"])
def test_a_rebuild_keeps_what_is_posted_meanwhile(redis_url, home, monkeypatch, moment):
    add(home, HEADER + "u,,a,1,\n,v,b,2,\nx,,e,5,\n")
    work(redis_url, home, Sync.settle)
    add(home, HEADER + "u,,c,3,\nx,,f,6,\n")
    read, interruptions = Histories._stored, [("u", Event(NOW, "d", anonymous_id="v"))]

    async def use(store):
        async def interrupt():
            if interruptions:
                await store.post([interruptions.pop(), ("x", Event(NOW, "g"))])

        async def interrupted(histories, user_ids):
            if moment == "before the read":
                await interrupt()
            stored = await read(histories, user_ids)
            await interrupt()
            return stored

        monkeypatch.setattr(Histories, "_stored", interrupted)
        await Sync(home, store).fill()

    with_store(redis_url, use, home)
    assert in_redis(redis_url) == {"u": "abcd", "x": "efg"}


SENDERS = [("u", ""), ("x", ""), ("", "v"), ("", "w"), ("", "x"), ("u", "v"), ("x", "v")]
SENDERS += [("u", "w"), ("u", "x")]
rows = st.lists(st.tuples(st.sampled_from(SENDERS), st.integers(0, 3)), min_size=1, max_size=4)
steps = st.one_of(
    st.tuples(st.sampled_from(["post", "post", "import"]), rows),
    st.tuples(st.just("erase"), st.sampled_from("uvx")),
    st.tuples(st.sampled_from(["settle", "fill", "undo", "flush"]), st.none()),
)


@settings(max_examples=60)
@given(st.lists(steps, min_size=3, max_size=9))
@pytest.mark.slow
def test_whatever_happens_redis_ends_as_the_archive_in_one_order(redis_url, tmp_path_factory, plan):
    client_of(redis_url).flushall()
    add(home := Home(tmp_path_factory.mktemp("h") / "home"))
    item_ids = map(chr, itertools.count(0x100))
    for verb, given_rows in plan:
        if verb == "post":
            sent = [
                (
                    user or visitor,
                    Event(second * SECOND or NOW, next(item_ids), "view", "", "", visitor),
                )
                for (user, visitor), second in given_rows
            ]
            with_store(redis_url, lambda store, sent=sent: store.post(sent), home)
        elif verb == "import":
            lines = (f"{u},{v},{next(item_ids)},{second},\n" for (u, v), second in given_rows)
            add(home, HEADER + "".join(lines), append=True)
        elif verb == "erase":
            erase(redis_url, home, given_rows)
        elif verb == "undo":
            for entry in [entry for entry in home.archive.contents().imports if not entry.undone][
                :1
            ]:
                take_back(home.archive, entry.number)
        else:
            work(redis_url, home, Sync.fill if verb == "fill" else Sync.settle)
        if verb == "flush":
            client_of(redis_url).flushall()
    work(redis_url, home, Sync.settle)
    with home.archive.reading() as view:
        recorded = dict(histories(view.events()))
    assert with_store(redis_url, lambda store: store.histories.of("uvwx")) == recorded
