"""The promises, on real processes."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import httpx
import polars as pl

from tests.support import (
    add,
    archived,
    children,
    eventually,
    free_port,
    ids,
    redis_server,
    serving,
)


def test_acknowledged_events_survive_kill_9_of_each_process_and_are_archived_once(home):
    port, acknowledged, stop = free_port(), [], threading.Event()

    def write():
        with httpx.Client(trust_env=False) as client:
            while not stop.wait(0.002):
                n = len(acknowledged)
                event = {"user_id": f"w{n % 50}", "item_id": "A1", "event_id": str(n)}
                with suppress(httpx.TransportError):
                    if client.post(f"http://127.0.0.1:{port}/v1/events", json=event).is_success:
                        acknowledged.append(str(n))

    def more_are_acknowledged():
        count = len(acknowledged)
        eventually(lambda: len(acknowledged) > count + 30)

    with ThreadPoolExecutor(1) as thread:
        try:
            with serving(home, port=port) as server:
                writing = thread.submit(write)
                for name in "redis-server", "spawn_main":
                    more_are_acknowledged()
                    (pid,) = (
                        p for p, words in children(server.process.pid).items() if name in words
                    )
                    os.kill(pid, signal.SIGSTOP)  # So that it dies during a health check.
                    time.sleep(1)
                    os.kill(pid, signal.SIGKILL)
                more_are_acknowledged()
                server.process.kill()
                server.process.wait()
                eventually(lambda: not is_listening(port))
            with serving(home, port=port) as server:
                more_are_acknowledged()
                stop.set()
                writing.result()
                held = [e["event_id"] for user in range(50) for e in server.events_of(f"w{user}")]
        finally:
            stop.set()
    assert sorted(held) == sorted(acknowledged)
    posted = archived(home).filter(pl.col("event_id").is_not_null())
    assert sorted(posted["event_id"]) == sorted(acknowledged)
    assert server.process.returncode == 0


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_running_server_takes_up_imports_and_new_models_but_not_damaged_ones(home, bundle):
    def version(name):
        return replace(bundle, manifest=bundle.manifest.model_copy(update={"version": name}))

    with serving(home) as server:
        add(home, "user_id,item_id\nimported,B3\n")
        eventually(lambda: server.listed("imported")["strategy"] == "personal")

        version("damaged").write(home.models.folder / "damaged")
        (home.models.folder / "damaged" / "encoder.onnx").write_bytes(b"half")
        assert server.post("/v1/models/damaged/promote").status_code == 409
        (home.models.folder / "state.json").write_text('{"promoted": ["damaged"]}')
        eventually(lambda: "encoder.onnx" in server.log.read_text())
        assert server.listed("u0")["model"] == bundle.manifest.version

        home.models.publish(version("newer"))
        eventually(lambda: server.listed("u0")["model"] == "newer")


def test_lists_fall_back_and_writes_fail_while_redis_is_away_then_recover(home, bundle, tmp_path):
    def check_outage():
        answer = server.listed("u0")
        assert (answer["strategy"], answer["degraded"], len(ids(answer))) == ("trending", True, 10)
        ready = server.get("/readyz")
        assert (ready.status_code, ready.json()["redis"]) == (200, "down")

    port, newer = free_port(), bundle.manifest.model_copy(update={"version": "newer"})
    home.models.publish(replace(bundle, manifest=newer))
    with (
        redis_server(tmp_path, port) as process,
        serving(home, "--redis", f"redis://127.0.0.1:{port}") as server,
    ):
        process.send_signal(signal.SIGSTOP)
        check_outage()
        process.kill()
        check_outage()
        refused = server.post("/v1/events", json={"user_id": "u0", "item_id": "A1"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert server.post("/v1/models/rollback").status_code == 200
        with redis_server(tmp_path, port):
            eventually(lambda: server.listed("u0")["model"] == bundle.manifest.version)
            eventually(lambda: server.listed("u0")["strategy"] == "personal")
            assert server.send_events({"user_id": "u0", "item_id": "A1"})["accepted"] == 1
