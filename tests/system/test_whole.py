"""Several servers, a worker and Redis as a production has them, from real processes."""

import ctypes
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from intently.domain.events import NOW, Event
from intently.errors import StoreError
from intently.store import keys
from tests.clusters import client_of, redis_cluster
from tests.support import (
    BAGS,
    TEAS,
    archived,
    command,
    eventually,
    free_port,
    ids,
    redis_server,
    serving,
    walks,
    with_store,
    working,
    written,
)


@pytest.mark.slow
def test_two_replicas_and_a_worker_on_a_cluster_share_writes_and_swap_models(home, cluster_url):
    count, first = archived(home).height, home.models.live().name
    with (
        working(home, cluster_url) as worker,
        serving(home, "--redis", cluster_url) as one,
        serving(home, "--redis", cluster_url) as two,
    ):
        for n in range(100):
            one.send_events({"user_id": f"new{n}", "item_id": TEAS[n % 20]})
            assert ids(two.listed(f"new{n}"))[0] == TEAS[(n + 1) % 20]
            two.send_events({"user_id": f"asks{n}", "type": "search", "query": "leather bag"})
            assert set(ids(one.listed(f"asks{n}", k=3))) < set(BAGS)
        one.patch("/v1/items/A2", json={"available": False})
        assert "A2" not in ids(two.listed("new0"))

        for n in range(200):
            one.listed(f"nobody{n}")
        assert not list(client_of(cluster_url).scan_iter("*nobody*"))

        job = one.post("/v1/jobs", json={"kind": "train"}).headers["Location"]
        eventually(lambda: two.get(job).json()["finished"], 200)
        outcome = two.get(job).json()["result"]
        assert (outcome["promoted"], outcome["model"] != first) == (True, True)
        eventually(lambda: one.listed("u0")["model"] == two.listed("u0")["model"] != first)
    assert (worker.returncode, archived(home).height) == (0, count + 200)


def test_with_replicas_waited_for_a_fail_over_under_load_loses_nothing(home, tmp_path):
    acknowledged, stop = [], threading.Event()

    def write():
        """Like a client, it sends an event again until it is acknowledged."""
        while not stop.wait(0.002):
            n = len(acknowledged)
            answer = server.post(
                "/v1/events", json={"user_id": f"w{n % 50}", "item_id": "A1", "event_id": str(n)}
            )
            assert answer.status_code in {200, 503}
            acknowledged.extend([str(n)] * answer.is_success)
            assert len(ids(server.listed("u0"))) == 10

    with (
        redis_cluster(tmp_path, replicas=1) as cluster,
        serving(home, "--redis", cluster.url, INTENTLY_REDIS_REPLICAS="1") as server,
        ThreadPoolExecutor(1) as thread,
    ):
        writing = thread.submit(write)
        try:
            eventually(lambda: len(acknowledged) > 100)
            client = client_of(cluster.url)
            master, replica = (client.get_node_from_key(keys.history("w0"), r) for r in (0, 1))
            cluster.processes[master.port].kill()
            promoted = redis.Redis("127.0.0.1", replica.port)
            eventually(lambda: promoted.info()["role"] == "master")
            cluster.start(master.port)  # Empty, and now the replica that writes wait for.
            count = len(acknowledged)
            eventually(lambda: len(acknowledged) > count + 100 or writing.done(), 60)
        finally:
            stop.set()
        writing.result()
        held = [e["event_id"] for user in range(50) for e in server.events_of(f"w{user}")]
    assert sorted(held) == sorted(acknowledged)


def test_a_write_that_no_replica_has_is_not_acknowledged_nor_is_its_retry(redis_url):
    for _ in range(2):
        with pytest.raises(StoreError, match="too few replicas"):
            with_store(redis_url, lambda s: s.post([("u", Event(5, "a"))]), redis_replicas=1)


def test_tls_and_a_password(tmp_path):
    async def round_trip(store):
        await store.post([("u", Event(NOW, "a"))])
        return (await store.histories.read(["u"]))[0][0][0].item_id

    signing = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    signing += " -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(signing.split(), cwd=tmp_path, check=True, capture_output=True)
    options = f"--port 0 --tls-port {(port := free_port())} --tls-cert-file cert --tls-key-file key"
    options += " --tls-auth-clients no --requirepass s3cret"
    url, trust = f"rediss://:s3cret@127.0.0.1:{port}", f"?ssl_ca_certs={tmp_path / 'cert'}"
    with redis_server(tmp_path, port, *options.split()):
        assert with_store(url + trust, round_trip) == "a"
        for wrong in url, url.replace("s3cret", "s3cret2") + trust:
            with pytest.raises(StoreError) as refused:
                with_store(wrong, round_trip)
            assert "s3cret" not in str(refused.value)


def as_anyone():
    """Makes the next program heed file permissions even if it is root."""
    if os.geteuid() == 0:
        drop_capability, override_permissions = 24, 1
        assert ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0) == 0


def test_a_replica_only_reads_its_home(home, redis_url):
    subprocess.run(["chmod", "-R", "a-w", home.path], check=True)
    log = written(home.path.parent, walks(300))
    for words, remedy in (["serve"], "--redis"), (["import", log], "permissions"):
        arguments = command(*words, "--home", home.path)
        options = {"env": os.environ | {"INTENTLY_PORT": str(free_port())}, "text": True}
        result = subprocess.run(arguments, capture_output=True, preexec_fn=as_anyone, **options)
        assert (result.returncode, result.stderr[:7]) == (1, "Error: ")
        assert remedy in result.stderr
    with serving(home, "--redis", redis_url, before=as_anyone) as server:
        server.send_events({"user_id": "r", "item_id": "A3"})
        assert ids(server.listed("r"))[0] == "A4"
        refused = server.post(f"/v1/models/{home.models.live().name}/promote")
        assert (refused.status_code, "permissions" in refused.text) == (503, True)
    subprocess.run(["chmod", "-R", "u+w", home.path], check=True)
