import asyncio
import threading
import time
from shutil import copytree

import polars as pl
import pytest

from intently.api.live import Live
from intently.config.event_types import EventTypes
from intently.config.settings import Settings
from intently.domain.events import NOW, Event
from intently.domain.items import Change
from intently.errors import InputError
from intently.home.backup import copy_home
from intently.home.layout import Home
from intently.store import keys
from intently.worker.schedule import retrain_if_due
from intently.worker.sync import Sync
from intently.worker.worker import Worker
from tests.clusters import client_of
from tests.support import add, archived, free_port, redis_server, serving, with_store, work, working


def jobs_after(url, home, rule):
    async def use(store):
        await asyncio.gather(*(retrain_if_due(rule, home, store) for _ in range(3)))
        return len(await store.jobs.recent())

    return with_store(url, use)


def test_a_cron_line_fires_once_for_all_workers_also_for_a_time_that_was_missed(redis_url, home):
    rule = "0 3 1 1 *"
    assert jobs_after(redis_url, home, rule) == 0
    client_of(redis_url).set(keys.schedule(rule), 1)
    assert [jobs_after(redis_url, home, rule) for _ in range(2)] == [1, 1]


def test_a_count_fires_once_that_many_events_are_new_to_every_model(redis_url, home):
    add(home, "user_id,item_id\nnew,A1\n")
    assert jobs_after(redis_url, home, 2) == 0
    add(home, "user_id,item_id\nnew,A2\n")
    assert [jobs_after(redis_url, home, 2) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("rule", ["0", "nightly", "0 3 * *", "0 0 31 2 *"])
def test_a_wrong_schedule_is_refused(rule):
    with pytest.raises(InputError, match="cron line"):
        Settings.load(retrain=rule)


def test_retention_deletes_only_what_is_older(redis_url, home):
    add(home, f"user_id,item_id,timestamp\nrecent,A1,{time.time() - 86_400}\n")
    add(home, "user_id,item_id\nuntimed,A1\n")
    Worker(redis_url, Settings(home=home.path, retention_days=2)).upkeep()
    assert archived(home)["user_id"].to_list() == ["recent", "untimed"]


def test_item_changes_are_archived_once_and_reach_a_server_that_redis_has_left_behind(
    redis_url, home
):
    async def use(store):
        live, sync = Live(home, store, Settings()), Sync(home, store)
        await live.refresh()
        version = 0
        for item_id in "abc":  # Minutes apart, so that each lets the one before go.
            version = await store.changes.append([Change(item_id, "put")], version + 10**8)
            await sync.settle()
            await sync.settle()
        assert len((await store.changes.after(0)).changes) == 1
        await live.catch_up(version)
        return [live.engine.catalogue.item(item_id) for item_id in "abc"]

    assert all(with_store(redis_url, use, home))
    assert sum(segment.rows for segment in home.archive.contents().changes) == 3


@pytest.mark.parametrize("then_another", [False, True])
def test_a_server_drops_an_item_change_that_redis_has_lost(redis_url, home, then_another):
    async def use(store):
        await (live := Live(home, store, Settings())).refresh()
        await live.catch_up(await store.changes.append([Change("lost", "put")], 0))
        client_of(redis_url).flushall()
        if then_another:
            await store.changes.append([Change("kept", "put")], 0)
        watching = asyncio.create_task(live.watch())
        async with asyncio.timeout(30):
            while live.engine.catalogue.item("lost"):
                await asyncio.sleep(0.02)
        watching.cancel()
        return bool(live.engine.catalogue.item("kept"))

    assert with_store(redis_url, use, home) == then_another


def test_a_worker_that_cannot_archive_shows_no_sign_of_life(redis_url, home):
    async def use(store):
        stop, client = threading.Event(), client_of(redis_url)
        worker = Worker(redis_url, Settings(home=home.path))
        working, signs = asyncio.create_task(worker.run(Sync(home, store), stop)), []
        for _ in range(2):
            await asyncio.sleep(1.5)
            client.delete(keys.WORKER)
            await asyncio.sleep(1)
            signs.append(await store.jobs.has_worker())
            (home.archive.folder / "manifest.json").write_text("half")
        stop.set()
        await working
        return signs

    assert with_store(redis_url, use, home) == [True, False]


def test_retention_does_not_believe_a_clock_that_has_just_jumped(redis_url, home, monkeypatch):
    add(home, f"user_id,item_id,timestamp\nrecent,A1,{time.time()}\n")
    (worker := Worker(redis_url, Settings(home=home.path, retention_days=30))).upkeep()
    ahead = time.time() + 400 * 86_400
    monkeypatch.setattr(time, "time", lambda: ahead)
    worker.upkeep()
    assert archived(home)["user_id"].to_list() == ["recent"]
    worker.upkeep()
    assert archived(home).is_empty()


@pytest.mark.parametrize("copy", [copy_home, lambda home, out: Home(copytree(home.path, out))])
def test_a_worker_on_a_copy_of_the_home_takes_no_posts(redis_url, home, tmp_path, copy):
    copied, count = copy(home, tmp_path / "copy"), archived(home).height
    for settles in True, False:
        with_store(redis_url, lambda store: store.post([("u", Event(NOW, "A1"))]), home)
        if settles:
            work(redis_url, home, Sync.settle)
    with pytest.raises(InputError, match=r"another home.*empty it"):
        work(redis_url, copied, Sync.settle)
    work(redis_url, home, Sync.settle)
    assert archived(home).height == count + 2

    client_of(redis_url).flushall()
    work(redis_url, copied, Sync.settle)
    assert with_store(redis_url, lambda store: store.histories.of(["u", "u0"])).keys() == {"u0"}


def test_a_backup_is_another_home_from_the_start(redis_url, home, tmp_path):
    work(redis_url, home, Sync.settle)
    with pytest.raises(InputError, match="another home"):
        work(redis_url, copy_home(home, tmp_path / "copy"), Sync.settle)


@pytest.mark.slow
def test_a_home_that_started_while_redis_was_down_stops_at_another_homes(home, tmp_path):
    port = free_port()
    url, durable = f"redis://127.0.0.1:{port}", ("--appendonly", "yes", "--appendfsync", "always")
    with redis_server(tmp_path, port, *durable):
        work(url, home, Sync.settle)
    copy = copy_home(home, tmp_path / "copy")
    with (
        working(copy, url) as worker,
        serving(copy, "--redis", url) as server,
        redis_server(tmp_path, port, *durable),
    ):
        assert worker.wait(30) != 0
        assert server.process.wait(30) != 0
        assert "another home" in server.log.read_text()


def test_a_type_that_is_no_longer_ignored_gets_its_events_back(redis_url, empty_home):
    def kept(chosen):
        with empty_home.archive.editing() as edit:
            edit.contents.event_types = EventTypes(chosen=chosen)
        work(redis_url, empty_home, Sync.settle)
        return len(with_store(redis_url, lambda store: store.histories.of(["u"]))["u"])

    add(empty_home, "user_id,item_id\n" + "".join(f"u,i{n}\n" for n in range(500)))
    assert kept({"view": "ignore"}) == Settings().history_searches
    assert kept({}) == 500


def test_a_round_reads_none_of_the_archives_older_files(redis_url, home, monkeypatch):
    def post_and_settle(name):
        events = [
            Event(NOW, name),
            Event(NOW, name, event_id="e"),
            Event(1_700_000_060_000_000, name),
        ]
        with_store(redis_url, lambda store: store.post(("u0", event) for event in events), home)
        work(redis_url, home, Sync.settle)

    def recorded(files, **options):
        read.append(str(files))
        return scan(files, **options)

    post_and_settle("first")
    read, scan, count = [], pl.scan_parquet, archived(home).height
    monkeypatch.setattr(pl, "scan_parquet", recorded)
    post_and_settle("second")
    assert home.archive.contents().segments[0].file not in "".join(read)
    assert archived(home).height == count + 3
