import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.events import NOW, Event, shard_of
from intently.domain.log import histories
from intently.errors import InputError
from intently.home.layout import Home
from intently.store import keys
from intently.store.connection import Connection
from intently.store.streams import Streams
from intently.worker.sync import Sync
from tests.clusters import client_of, clock_was_ahead
from tests.support import add, archived, with_store, work


def post(url, events, **settings):
    pairs = [(user_id, event) for user_id, history in events.items() for event in history]
    return with_store(url, lambda store: store.post(pairs), **settings)


def history(url, user_id="u"):
    return with_store(url, lambda store: store.histories.of([user_id]))[user_id]


events = st.builds(
    Event,
    time=st.integers(1_700_000_000_000_001, 1_700_000_000_000_004),
    item_id=st.sampled_from(["a", "b", "é\0"]),
    type=st.sampled_from(["view", "purchase"]),
    event_id=st.sampled_from(["", "", "e1", "e2"]),
    value=st.sampled_from([None, 0.1, 4.0]),
)


@given(st.lists(st.lists(events, min_size=1, max_size=5), min_size=1, max_size=3))
def test_redis_and_the_archive_agree_on_identity_and_order(redis_url, tmp_path_factory, batches):
    client_of(redis_url).flushall()
    home = Home(tmp_path_factory.mktemp("h") / "home")
    add(home)
    first = {}
    for event in (event for batch in batches for event in batch):
        first.setdefault((event.item_id, event.event_id or (event.time, event.type)), event)
    expected = sorted(first.values(), key=lambda event: event.time)

    assert sum(post(redis_url, {"u": batch}) for batch in batches) == len(expected)
    assert history(redis_url) == expected
    work(redis_url, home, Sync.archive_posted)
    assert dict(histories(archived(home))) == {"u": expected}


def test_posts_without_id_or_time_are_always_new_and_in_order(redis_url):
    assert [post(redis_url, {"u": [Event(NOW, "a")] * 3}) for _ in range(2)] == [3, 3]
    times = [event.time for event in history(redis_url)]
    assert times == sorted(set(times))
    assert len(times) == 6


def test_histories_and_searches_are_capped_apart_keep_the_newest_and_expire(redis_url):
    for start in range(0, 50_000, 10_000):
        post(redis_url, {"u": [Event(n, f"i{n}") for n in range(start, start + 10_000)]})
    post(redis_url, {"u": [Event(NOW, "", "search", f"q{n}") for n in range(5_000)]})
    post(redis_url, {"u": [Event(5, "late but old")]})
    kept = [event.item_id or event.query for event in history(redis_url)]
    assert kept == [f"i{n}" for n in range(49_000, 50_000)] + [f"q{n}" for n in range(4_900, 5_000)]
    client = client_of(redis_url)
    assert client.ttl(keys.history("u")) == pytest.approx(365 * 86_400, abs=60)
    assert 0 < client.ttl(keys.history("u").replace("h:u", "o:u")) <= 3600
    assert client.zcard(keys.history("u").replace("h:u", "o:u")) == 10_000


def test_views_do_not_push_a_dislike_out(redis_url):
    post(redis_url, {"u": [Event(0, "a", "dislike"), *[Event(NOW, "b")] * 20]}, history_events=5)
    assert [event.item_id for event in history(redis_url)] == [*"abbbbb"]


def test_a_retry_is_known_even_if_the_cap_has_pushed_its_events_out(redis_url):
    batch = {"u": [Event(NOW, f"i{n}", event_id=f"e{n}") for n in range(30)]}
    assert [post(redis_url, batch, history_events=10) for _ in range(2)] == [30, 0]
    assert history(redis_url)[-1].item_id == "i29"


def test_a_worker_that_died_before_forgetting_archives_nothing_twice(redis_url, home, monkeypatch):
    count = archived(home).height
    post(redis_url, {"u": [Event(NOW, "a"), Event(NOW, "a", event_id="e")]})
    with monkeypatch.context() as patch:
        patch.delattr(Streams, "forget")
        with pytest.raises(AttributeError):
            work(redis_url, home, Sync.archive_posted)
    work(redis_url, home, Sync.archive_posted)
    assert archived(home).height == count + 2
    assert not with_store(redis_url, lambda store: store.streams.backlog())


def test_filling_merges_with_posts_and_happens_again_after_a_flush(redis_url, empty_home):
    add(empty_home, "user_id,item_id\nu,A\nu,A\n")
    post(redis_url, {"u": [Event(9_000_000, "C")]})
    work(redis_url, empty_home, Sync.fill)
    add(empty_home, "user_id,item_id,timestamp\nu,B,5\nu,C,9\n")
    for _ in range(2):
        work(redis_url, empty_home, Sync.fill)
        assert [event.item_id for event in history(redis_url)] == [*"AABC"]
        client_of(redis_url).flushall()


def test_a_cluster_that_lost_one_master_is_filled_again(cluster, cluster_url, empty_home):
    users = [f"u{n}" for n in range(50)]
    add(empty_home, "user_id,item_id\n" + "".join(f"{user},A\n" for user in users))
    work(cluster_url, empty_home, Sync.fill)

    def lengths():
        return set(map(len, with_store(cluster_url, lambda own: own.histories.read(users))[0]))

    for node in cluster.nodes():
        node.flushall()
        assert lengths() == {0, 1}
        work(cluster_url, empty_home, Sync.fill)
        assert lengths() == {1}


def test_another_homes_redis_and_a_newer_layout_are_refused(redis_url, home, empty_home):
    add(empty_home)
    work(redis_url, home, Sync.fill)
    with pytest.raises(InputError, match="another home"):
        work(redis_url, empty_home, Sync.fill)
    client_of(redis_url).set(keys.HELD, '{"format": 99}')
    with pytest.raises(InputError, match="format version 99"):
        work(redis_url, home, Sync.fill)


def test_braces_in_ids_do_not_move_keys_and_jobs_are_queued(redis_url):
    batch = {f"{{}}{{{n}}}": [Event(7, f"i{n}")] for n in range(50)}
    assert [post(redis_url, batch), post(redis_url, batch)] == [50, 0]
    assert with_store(redis_url, lambda store: store.histories.read(batch))[0] == [*batch.values()]

    async def one_job(store):
        job = await store.jobs.add("train", b"{}")
        claim = await store.jobs.claim()
        assert (claim.job_id, await store.jobs.hold(claim)) == (job.id, True)
        await store.jobs.release(claim)
        assert (await store.jobs.recent(), await store.jobs.claim()) == ([job], None)

    with_store(redis_url, one_job)


def test_thousands_of_equal_times_keep_their_order(redis_url):
    events = [Event(5, f"i{n}") for n in range(3_000)]
    assert [post(redis_url, {"u": events[n : n + 600]}) for n in range(0, 3_000, 600)] == [600] * 5
    assert history(redis_url) == events[-1_000:]


def test_a_retry_in_the_second_of_an_erasure_is_a_duplicate(redis_url):
    with_store(redis_url, lambda store: store.erasures.erase("u"))
    (erased,) = client_of(redis_url).hvals(keys.tombstones(shard_of("u")))
    event = Event(int(erased) // 10**6 * 10**6, "a")
    assert [post(redis_url, {"u": [event]}) for _ in range(2)] == [1, 0]


def test_the_lines_of_an_order_may_share_an_event_id(redis_url, empty_home):
    add(empty_home)
    lines = {"u": [Event(NOW, item, "purchase", event_id="order-1") for item in "abc"]}
    assert [post(redis_url, lines) for _ in range(2)] == [3, 0]
    work(redis_url, empty_home, Sync.settle)
    again = "user_id,item_id,event_id,timestamp\n" + "".join(f"u,{i},order-1,5\n" for i in "abcd")
    assert (archived(empty_home).height, add(empty_home, again)) == (3, 1)


@pytest.mark.parametrize(
    ("event_types", "flood"),
    [
        ('{"*": "ignore", "purchase": 3}', lambda n: Event(NOW, "x", f"type-{n}")),
        ('{"view": "ignore"}', lambda _: Event(NOW, "x")),
        ('{"view": {"min_value": 3}}', lambda _: Event(NOW, "x", value=1)),
        ("{}", lambda _: Event(NOW, "x", "product list viewed")),
    ],
    ids=["others", "views", "low ratings", "lists"],
)
def test_events_of_no_interest_push_out_no_others(redis_url, set_event_types, event_types, flood):
    set_event_types(event_types)
    post(redis_url, {"u": [Event(NOW, "a", "purchase"), Event(NOW, "b", "dislike")]})
    for first in range(0, 2_500, 100):
        post(redis_url, {"u": [flood(n) for n in range(first, first + 100)]})
    (stored,) = with_store(redis_url, lambda store: store.histories.read(["u"])).histories
    assert [event.item_id for event in stored[:2]] == ["a", "b"]
    assert len(stored) <= 1_052


def test_histories_that_a_jump_of_the_clock_expired_come_back(redis_url, empty_home):
    add(empty_home, "user_id,item_id\nu,A\n")
    work(redis_url, empty_home, Sync.fill)
    post(redis_url, {"u": [Event(NOW, "B")]})  # It is not archived yet.
    client = client_of(redis_url)
    for key in list(client.scan_iter()):
        if 0 < client.ttl(key) < 400 * 86_400:
            client.delete(key)
    assert not with_store(redis_url, lambda store: store.histories.read(["u"])).is_filled
    work(redis_url, empty_home, Sync.fill)
    assert [event.item_id for event in history(redis_url)] == ["A", "B"]


def test_a_new_event_is_its_users_newest_though_the_clock_was_set_back(redis_url):
    post(redis_url, {"u": [Event(clock_was_ahead(redis_url), "a")]})
    post(redis_url, {"u": [Event(NOW, "b"), Event(NOW, "c")]})
    assert [event.item_id for event in history(redis_url)] == [*"abc"]


def test_an_event_dated_ahead_does_not_move_its_users_later_ones(redis_url):
    post(redis_url, {"u": [Event(time.time_ns() // 1000 + 3600 * 10**6, "a")]})
    post(redis_url, {"u": [Event(NOW, "b"), Event(NOW, "c")]})
    assert [event.item_id for event in history(redis_url)] == [*"bca"]


def test_no_script_reads_much_more_than_one_long_history(redis_url, monkeypatch):
    users, run, most_read = [f"u{n}" for n in range(40)], Connection.run, []
    post(redis_url, {user: [Event(NOW, f"{n:200}") for n in range(500)] for user in users})

    async def counted(connection, lua, calls, **options):
        replies = await run(connection, lua, calls, **options)
        most_read.append(sum(reply[0] for reply in replies))
        return replies

    monkeypatch.setattr(Connection, "run", counted)
    assert post(redis_url, {user: [Event(5, "late")] for user in users}) == 40
    assert (sum(most_read), max(most_read) <= 5) == (40, True)
