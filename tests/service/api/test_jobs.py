"""The retraining loop, on real processes."""

import io
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from intently.store import keys
from tests.clusters import client_of
from tests.support import archived, children, eventually, ids, serving, working

QUICK = {"kind": "train", "settings": {"fit.epochs": 20}}
ENDLESS = {"kind": "train", "settings": {"fit.epochs": 10_000, "fit.patience": 10_000}}


def start(server, request):
    response = server.post("/v1/jobs", json=request)
    assert (response.status_code, response.json()["status"]) == (202, "queued"), response.text
    return response.headers["Location"]


def ended(server, job):
    return eventually(lambda: (own := server.get(job).json())["finished"] and own, 150)


def job_process(parent):
    def found():
        return [pid for pid, words in children(parent.pid).items() if "intently job" in words]

    return eventually(found)[0]


@pytest.fixture(scope="module")
def own(serve, copy_home):
    with serve(home := copy_home()) as server:
        server.home = home
        yield server


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"kind": "train", "settings": {"model.text_encoder": "/a"}}, "names files"),
        ({"kind": "train", "settings": {"model": {"text_encoder": "a/b"}}}, "names files"),
        ({"kind": "train", "settings": {"fit.epochs": "many"}}, "fit.epochs"),
        ({"kind": "train", "config": "a.toml"}, "unknown name"),
        ({"kind": "train", "preset": "nope"}, "Choose from"),
        ({"kind": "recommend", "filter": {"titel": 1}}, "Did you mean title"),
        ({"kind": "shell"}, "recommend"),
    ],
)
def test_a_request_has_typed_settings_only(own, request_, words):
    response = own.post("/v1/jobs", json=request_)
    assert (response.status_code, words in response.json()["detail"]) == (422, True)


def test_a_job_learns_what_was_just_posted_under_load_without_an_erased_user(own):
    def after_y():
        return own.post("/v1/recommendations", json={"history": ["Y"]}).json()

    def read():
        models = set()
        while not stop.wait(0.02):
            answer = own.listed("u0", k=1)
            assert ids(answer) == best
            models.add(answer["model"])
        return models

    before, best, stop = after_y(), ids(own.listed("u0", k=1)), threading.Event()
    assert ids(before)[0] != "B7"
    own.put("/v1/items", json=[{"item_id": "0 sorts first"}])
    own.delete("/v1/items/007")
    own.send_events(
        {"user_id": "gone", "item_id": "theirs"},
        {"user_id": "gone", "type": "search", "query": "tea"},
    )
    own.send_events(*({"user_id": f"n{n}", "item_id": i} for n in range(200) for i in ("Y", "B7")))
    with ThreadPoolExecutor(1) as thread:
        reading, job = thread.submit(read), start(own, QUICK)
        try:
            eventually(lambda: own.get(job).json()["stage"].startswith("Training on"), 100)
            assert os.getpriority(os.PRIO_PROCESS, job_process(own.worker)) >= 10
            assert [own.delete("/v1/users/gone").status_code for _ in range(2)] == [204, 204]
            done = ended(own, job)
            assert done["status"] == "succeeded", done
            eventually(lambda: after_y()["model"] == done["result"]["model"])
            eventually(lambda: own.listed("u0") and not stop.wait(0.1))
        finally:
            stop.set()
        assert reading.result() == {before["model"], done["result"]["model"]}
    assert own.get(f"{job}/result").json()["reason"].startswith("Better than")
    assert any("NDCG@10" in line for line in done["log"])
    assert ids(after_y())[0] == "B7"
    assert (own.events_of("gone"), own.listed("gone")["strategy"]) == ([], "trending")
    assert "theirs" not in own.home.models.bundle().vocabulary.rows
    assert "gone" not in archived(own.home)["user_id"]
    eventually(lambda: not any(b"theirs" in f.read_bytes() for f in own.home.redis.rglob("*.aof*")))

    assert own.post("/v1/models/rollback").json()["automatic"] is False
    assert after_y()["model"] == before["model"]
    assert own.post("/v1/models/rollback").status_code == 409
    assert own.post("/v1/models/%2E%2E/promote").status_code == 404
    assert own.post(f"/v1/models/{done['result']['model']}/promote").json()["automatic"] is True


def test_a_killed_job_fails_a_cancelled_one_stops_and_the_next_runs(own):
    killed, dropped, cancelled = (start(own, ENDLESS) for _ in range(3))
    lists = start(own, {"kind": "recommend", "k": 2, "users": ["u1", "u2"], "fields": ["title"]})
    pid = job_process(own.worker)
    assert [own.get(job).json()["status"] for job in (killed, dropped)] == ["running", "queued"]
    assert own.delete(dropped).json()["status"] == "cancelled"
    os.kill(pid, signal.SIGKILL)
    assert "SIGKILL" in ended(own, killed)["error"]
    assert own.get(f"{killed}/result").status_code == 409
    job_process(own.worker)
    assert own.delete(cancelled).json()["status"] == "cancelled"

    def result():
        return pl.read_csv(io.BytesIO(own.get(f"{lists}/result").content), infer_schema=False)

    assert ended(own, lists)["result"]["rows"] == 4
    assert result().filter(user_id="u1")["item_id"].to_list() == ids(own.listed("u1", k=2))
    own.delete("/v1/users/u2")
    eventually(lambda: set(result()["user_id"]) == {"u1"})
    statuses = [job["status"] for job in own.get("/v1/jobs").json()["jobs"][:4]]
    assert statuses == ["succeeded", "cancelled", "cancelled", "failed"]


def test_without_a_worker_health_warns_before_posts_are_refused_and_a_worker_mends_it(
    home, redis_url
):
    event, client = {"user_id": "w", "item_id": "A1"}, client_of(redis_url)
    count = archived(home).height
    with serving(home, "--redis", redis_url, INTENTLY_MAX_BACKLOG="48") as server:
        server.send_events(event)
        health = server.get("/healthz").json()
        assert (health["status"], health["worker"], health["backlog"]) == ("degraded", "missing", 1)
        assert "intently_worker_up 0" in server.get("/metrics").text
        answers = [server.post("/v1/events", json=event) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 503]
        assert "intently worker" in answers[2].text

        job = start(server, ENDLESS)
        with working(home, redis_url) as worker:
            pid = job_process(worker)
            assert archived(home).height == count + 3
            assert server.get("/healthz").json()["status"] == "ok"
            worker.kill()
        eventually(lambda: not is_running(pid))
        (pending,) = client.xpending_range(keys.QUEUE, "workers", "-", "+", 1)
        client.xclaim(keys.QUEUE, "workers", "workers", 0, [pending["message_id"]], idle=60_000)
        with working(home, redis_url, INTENTLY_RETRAIN="3") as worker:
            assert "worker died" in ended(server, job)["error"]
            job_process(worker)
        assert "was stopped" in server.get("/v1/jobs").json()["jobs"][0]["error"]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in {"", "Z"}


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads /proc")
@pytest.mark.slow
def test_ten_swaps_under_load_fail_no_request_and_let_the_old_models_go(home, bundle):
    def read():
        while not stop.is_set():
            assert len(ids(server.listed("u0"))) == 10

    stop = threading.Event()
    with serving(home) as server, ThreadPoolExecutor(2) as threads:
        readers = [threads.submit(read) for _ in range(2)]
        try:
            for version in (f"swap-{n}" for n in range(10)):
                manifest = bundle.manifest.model_copy(update={"version": version})
                home.models.publish(replace(bundle, manifest=manifest))
                eventually(lambda version=version: server.listed("u0")["model"] == version)
        finally:
            stop.set()
        for reader in readers:
            reader.result()
        (pid,) = (p for p, words in children(server.process.pid).items() if "spawn_main" in words)
        mapped = set(re.findall(r"/models/([^/]+)/", Path(f"/proc/{pid}/maps").read_text()))
        assert mapped == {"swap-9"}
    assert [model.version for model in home.models.described().models][-1] == "swap-5"
