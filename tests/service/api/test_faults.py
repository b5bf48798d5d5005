"""Full disks, full Redis, overload and interruptions, on real processes."""

import asyncio
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from intently.api.health import HealthCheck
from intently.api.live import Live
from intently.config.settings import Settings
from intently.home.layout import Home
from intently.worker.sync import Sync
from tests.clusters import client_of, limit_memory
from tests.support import (
    archived,
    command,
    eventually,
    free_port,
    ids,
    intently,
    redis_server,
    refusal,
    running,
    serving,
    walks,
    with_store,
    written,
)

EVENT = {"user_id": "f", "item_id": "A1"}


def test_a_full_redis_refuses_writes_gives_lists_and_recovers(home, redis_url):
    with serving(home, "--redis", redis_url) as server:
        limit_memory(redis_url, 1)
        refused = server.post("/v1/events", json=EVENT)
        assert (refused.status_code, "maxmemory" in refused.text) == (503, True)
        assert server.get("/readyz").json()["redis"] == "full"
        assert server.put("/v1/items", json=[{"item_id": "new"}]).status_code == 503
        assert (server.listed("u0")["strategy"], server.events_of("f")) == ("personal", [])
        limit_memory(redis_url, 0)
        assert server.send_events(EVENT)["accepted"] == 1


def test_lists_are_degraded_until_an_emptied_redis_is_filled_again(home, redis_url):
    part = home.archive.folder / home.archive.contents().segments[0].file
    with serving(home, "--redis", redis_url) as server:
        away = part.rename(part.with_name("away"))
        client_of(redis_url).flushall()
        assert server.listed("u0")["degraded"]
        away.rename(part)
        eventually(lambda: not server.listed("u0")["degraded"])
        assert server.listed("u0")["strategy"] == "personal"


def test_a_server_that_cannot_start_says_why_and_fails(home):
    (home.archive.folder / (name := home.archive.contents().feeds[0].file)).write_text("half")
    result = intently("serve", "--home", home.path, "--port", free_port())
    assert (result.returncode, f"{name} is missing or damaged" in result.stderr) == (1, True)


def test_overload_is_refused_while_health_answers_and_sigterm_loses_nothing(home, tmp_path):
    """In a home whose path is longer than a socket's may be."""
    home = Home(shutil.copytree(home.path, tmp_path / ("long" * 50) / "home"))
    count, acknowledged = archived(home).height, []

    async def burst():
        async def ask(path):
            reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            await everyone.wait()
            writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            writer.close()
            return int(head.split()[1]), b"retry-after" in head

        everyone = asyncio.Barrier(101)
        return await asyncio.gather(*map(ask, ["/v1/users/u0/intents"] * 100 + ["/healthz"]))

    def write():
        with suppress(httpx.TransportError):
            while server.post("/v1/events", json=EVENT).is_success:
                acknowledged.append(1)

    with serving(home, INTENTLY_MAX_IN_FLIGHT="4") as server, ThreadPoolExecutor(3) as threads:
        *lists, health = asyncio.run(burst())
        assert (set(lists), health) == ({(200, False), (503, True)}, (200, False))
        assert len(ids(server.listed("u0"))) == 10
        for _ in range(3):
            threads.submit(write)
        eventually(lambda: len(acknowledged) > 50)
        server.process.terminate()
        assert server.process.wait(30) == 0
    assert archived(home).height == count + len(acknowledged)


def test_a_write_that_fails_as_on_a_full_disk_leaves_the_home_as_it_was(home, tmp_path):
    before = sorted(home.path.rglob("*"))
    log = written(tmp_path, walks(3000))
    result = subprocess.run(
        command("import", log, "--home", home.path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert "free disk space" in result.stderr
    assert sorted(home.path.rglob("*")) == before


@pytest.mark.slow
def test_a_second_trainer_is_refused_and_ctrl_c_leaves_the_live_model(home):
    live = home.models.live()
    endless = "--set", "fit.epochs=10000", "--set", "fit.patience=10000"
    options = {"stderr": subprocess.PIPE, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with running(command("train", "--home", home.path, *endless), **options) as trainer:
        assert any("Training on" in line for line in iter(trainer.stderr.readline, ""))
        assert "Another training" in refusal("train", "--home", home.path)
        trainer.send_signal(signal.SIGINT)
        assert "Traceback" not in trainer.stderr.read()
        assert trainer.wait() != 0
    assert [manifest.version for manifest in home.models.manifests()] == [live.name]


def test_a_server_starts_while_redis_is_down_and_takes_it_up_later(home, tmp_path):
    url = f"redis://:secret@127.0.0.1:{(port := free_port())}"
    with serving(home, "--redis", url) as server:
        said = server.log.read_text()
        assert ("Redis at redis://127.0.0.1" in said, "secret" in said) == (True, False)
        answer, health = server.listed("u0"), server.get("/readyz").json()
        assert (len(ids(answer)), answer["degraded"]) == (10, True)
        assert (health["status"], "Redis" in health["problems"][0]) == ("degraded", True)
        with redis_server(tmp_path, port, "--requirepass", "secret"):
            eventually(lambda: server.listed("u0")["strategy"] == "personal")


def test_a_wrong_password_stops_a_start(home, tmp_path):
    with redis_server(tmp_path, port := free_port(), "--requirepass", "right"):
        options = "--redis", f"redis://:wrong@127.0.0.1:{port}", "--port", free_port()
        said = refusal("serve", "--home", home.path, *options)
    assert ("password" in said, "wrong" in said) == (True, False)


def test_a_stop_leaves_no_erased_id_in_redis_files_and_their_damage_is_named(home):
    def files():
        return b"".join(path.read_bytes() for path in home.redis.rglob("*.aof*"))

    with serving(home) as server:
        for name in "first-leaver", "second-leaver":
            server.send_events({"anonymous_id": f"{name}-cookie", "item_id": "A1"})
            server.send_events({"user_id": name, "anonymous_id": f"{name}-cookie", "item_id": "A2"})
            server.delete(f"/v1/users/{name}")
            eventually(lambda: b"first-leaver" not in files())
    assert b"leaver" not in files()

    (path,) = home.redis.rglob("*.incr.aof")
    path.write_bytes(b"*2\r\nnonsense\r\n" * 20)
    doctor = intently("doctor", "--home", home.path)
    assert (doctor.returncode, "move the home's folder `redis` aside" in doctor.stdout) == (1, True)
    assert "append only file" in refusal("serve", "--home", home.path, "--port", free_port())


def test_health_names_a_full_disk(home, redis_url, monkeypatch):
    async def health(store):
        await Sync(home, store).fill()
        await (live := Live(home, store, Settings())).refresh()
        return await HealthCheck(live, store, 0)()

    assert with_store(redis_url, health, home).status == "ok"
    usage = shutil.disk_usage(home.path)._replace(free=4_096)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    found = with_store(redis_url, health, home)
    assert (found.status, "disk is full" in found.problems[0]) == ("degraded", True)
