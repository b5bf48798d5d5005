"""Erasing users: Redis and the archive must agree, and nothing may come back."""

import time

import polars as pl
import pytest

from intently.domain.events import NOW, SECOND, Event
from intently.store.streams import Streams
from intently.worker.sync import Sync
from tests.clusters import client_of
from tests.people import HEADER, erase, in_archive, in_redis, post
from tests.support import add, archived, with_store, work

OLD_FILE = HEADER + ",v,a,1,\nu,v,,2,identify\nu,,b,3,\nx,,c,4,\n"


@pytest.fixture
def home(empty_home):
    add(empty_home)
    return empty_home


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
