"""Joining visitors, erasing users and taking imports back: Redis and the archive must agree."""

import itertools
import time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from intently.domain.events import NOW, SECOND, Event
from intently.domain.log import histories
from intently.home.importing import take_back
from intently.home.layout import Home
from intently.store.histories import Histories
from intently.store.streams import Streams
from intently.worker.sync import Sync
from tests.clusters import client_of, clock_was_ahead
from tests.support import add, archived, with_store, work

HEADER = "user_id,anonymous_id,item_id,timestamp,type\n"


def post(url, home, *events):
    """`v` and `w` are visitors, so their events are sent under an anonymous id."""
    sent = [(user, replace(e, anonymous_id=user) if user in "vw" else e) for user, e in events]
    return with_store(url, lambda store: store.post(sent), home)


def erase(url, home, user_id):
    with_store(url, lambda store: store.erasures.erase(user_id), home)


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
        patch.delattr(Streams, "forget")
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


def test_erasing_someone_who_named_a_user_as_their_visitor_spares_that_user(redis_url, home):
    post(redis_url, home, ("x", Event(SECOND, "a")), ("u", Event(NOW, "b", anonymous_id="x")))
    erase(redis_url, home, "u")
    assert in_redis(redis_url) == {"x": "a"}
    work(redis_url, home, Sync.settle)
    assert post(redis_url, home, ("x", Event(2 * SECOND, "c"))) == 1
    assert add(home, HEADER + "x,,d,3,\n") == 1
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"x": "acd"}


def test_an_erased_event_is_refused_when_its_time_would_not_tell(redis_url, home):
    ahead = int(time.time() + 7200) * SECOND
    events = [
        ("v", Event(NOW, "a", event_id="retried")),
        ("u", Event(NOW, "", "identify", event_id="login", anonymous_id="v")),
        ("u", Event(ahead, "b")),
    ]
    post(redis_url, home, *events)
    erase(redis_url, home, "u")
    assert post(redis_url, home, *events) == 0
    work(redis_url, home, Sync.settle)
    client_of(redis_url).flushall()
    work(redis_url, home, Sync.settle)
    assert post(redis_url, home, *events, ("u", Event(ahead + 1, "c"))) == 1
    work(redis_url, home, Sync.settle)
    assert in_redis(redis_url) == in_archive(home) == {"u": "c"}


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


@pytest.mark.parametrize("erased", "uv")
def test_a_login_just_after_an_erasure_gets_no_erased_visit(redis_url, home, erased):
    post(redis_url, home, ("u", Event(NOW, "a", anonymous_id="v")), ("v", Event(NOW, "b")))
    work(redis_url, home, Sync.settle)
    erase(redis_url, home, erased)
    post(redis_url, home, ("x", Event(NOW, "c", anonymous_id="v")))
    work(redis_url, home, Sync.settle)
    kept = {"u": "a"} if erased == "v" else {}
    assert in_redis(redis_url) == in_archive(home) == {"x": "c", **kept}


def test_erasing_a_user_erases_their_visitors_event_that_is_dated_ahead(redis_url, home):
    ahead = Event(int(time.time() + 600) * SECOND, "b")
    post(redis_url, home, ("u", Event(NOW, "a", anonymous_id="v")), ("v", ahead))
    erase(redis_url, home, "u")
    work(redis_url, home, Sync.settle)
    assert post(redis_url, home, ("v", ahead)) == 0
    assert in_redis(redis_url) == in_archive(home) == {}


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
