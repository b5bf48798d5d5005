"""Redis as it is really run: busy, managed, failing over, or short of disk."""

import asyncio
import os
import shutil
import sys
import uuid
from contextlib import asynccontextmanager, suppress

import pytest
import redis

from intently.config.settings import Settings
from intently.domain.events import NOW, Event
from intently.domain.items import Change
from intently.errors import FullError, StoreError
from intently.store import changes
from intently.store.private import PrivateRedis
from intently.store.store import Store
from intently.worker.sync import Sync
from tests.clusters import redis_cluster
from tests.support import add, eventually, free_port, redis_server, with_store

EVENT = "u", Event(NOW, "a")


def test_a_burst_of_posts_to_a_cluster_is_accepted(cluster_url):
    async def burst(store):
        await store.post([EVENT])
        return await asyncio.gather(*(store.post([EVENT]) for _ in range(300)))

    assert with_store(cluster_url, burst) == [1] * 300


@asynccontextmanager
async def one_address(ports):
    """A store behind an address that leads each new connection to the last of `ports`."""

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", ports[-1])
        await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer))

    proxy = await asyncio.start_server(forward, "127.0.0.1", port := free_port())
    async with proxy, Store.open(f"redis://127.0.0.1:{port}", Settings(), "secret") as store:
        yield store


async def recovers(store):
    for _ in range(100):
        with suppress(StoreError):
            return await store.post([("u", Event(NOW, "b"))]) == 1
        await asyncio.sleep(0.1)
    return False


def test_writes_and_reads_follow_a_fail_over_behind_one_address(tmp_path):
    async def fail_over():
        async with one_address(ports := [old]) as store:
            await store.post([EVENT])
            await store.histories.read(["u"])
            ports.append(new)
            redis.Redis(port=old).replicaof("127.0.0.1", free_port())
            assert await recovers(store)
            (history,) = (await store.histories.read(["u"])).histories
            assert [event.item_id for event in history] == ["b"]

    with redis_server(tmp_path, old := free_port()), redis_server(tmp_path, new := free_port()):
        asyncio.run(fail_over())


@pytest.mark.slow
def test_a_cluster_whose_nodes_all_moved_is_found_by_its_address(tmp_path_factory):
    async def move(old, new):
        async with one_address(ports := [next(iter(old.processes))]) as store:
            await store.post([EVENT])
            ports.append(next(iter(new.processes)))
            for process in old.processes.values():
                process.kill()
                process.wait()
            assert await recovers(store)

    folders = (tmp_path_factory.mktemp("cluster") for _ in range(2))
    with redis_cluster(next(folders)) as old, redis_cluster(next(folders)) as new:
        asyncio.run(move(old, new))


def test_item_changes_are_bounded_without_the_memory_command(tmp_path, empty_home, monkeypatch):
    async def use(store):
        change = [Change("a", "put", {"title": "x" * 600})]
        for _ in range(2):
            await store.changes.append(change, 0)
            await store.changes.append(change, 0)
            with pytest.raises(FullError, match="item changes"):
                await store.changes.append(change, 0)
            await Sync(empty_home, store).settle()

    add(empty_home)
    monkeypatch.setattr(changes, "_MOST_BYTES", 1_000)
    with redis_server(tmp_path, port := free_port(), "--rename-command", "MEMORY", ""):
        with_store(f"redis://127.0.0.1:{port}", use, empty_home)


def test_the_private_redis_starts_under_a_locale_that_is_not_installed(tmp_path, monkeypatch):
    """The stand-in sets its locale as Redis 8 does, which then stops if that fails."""
    program = tmp_path / "redis-server"
    check = f"{sys.executable} -c 'import locale; locale.setlocale(locale.LC_COLLATE, \"\")'"
    program.write_text(f'#!/bin/sh\n{check} && exec {shutil.which("redis-server")} "$@"\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("LANG", "xx_YY.UTF-8")
    monkeypatch.delenv("LC_ALL", raising=False)
    with PrivateRedis.running(tmp_path / "redis") as server:
        assert with_store(server.url, lambda store: store.post([EVENT])) == 1


def test_a_redis_that_cannot_write_its_files_is_named_as_that(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with redis_server(folder, port := free_port(), "--save", "3600 1"):
        folder.rmdir()
        (client := redis.Redis(port=port)).bgsave()
        eventually(lambda: client.info()["rdb_last_bgsave_status"] == "err")
        try:
            with pytest.raises(FullError, match="disk"):
                with_store(f"redis://127.0.0.1:{port}", Store.check_room)
        finally:
            client.config_set("save", "")  # Or it would refuse to stop.


def test_ids_are_not_searched_for_one_by_one_in_a_history_of_long_queries(tmp_path):
    """Arabic letters begin with the byte that begins a packed id, so each search is slow. Redis's
    time for 400 events is compared with its own time for writing the history."""

    def seconds_in_redis(events):
        before = client.info("cpu")["used_cpu_user"]
        assert with_store(url, lambda store: store.post(events)) == len(events)
        return client.info("cpu")["used_cpu_user"] - before

    with redis_server(tmp_path, port := free_port()):
        url, client = f"redis://127.0.0.1:{port}", redis.Redis(port=port)
        filling = seconds_in_redis(
            [("u", Event(NOW, f"i{n}", query="م" * 1000)) for n in range(1000)]
        )
        with_ids = [("u", Event(NOW, "a", event_id=str(uuid.uuid4()))) for _ in range(400)]
        assert seconds_in_redis(with_ids) < 10 * filling + 0.2
