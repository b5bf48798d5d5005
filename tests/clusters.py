"""Real Redis Clusters on the loopback address."""

import subprocess
import time
from contextlib import ExitStack, contextmanager

import redis

from intently.domain.events import SHARDS
from intently.store import keys
from tests.support import eventually, free_port, redis_server


class Cluster:
    def __init__(self, folder, stack, replicas):
        self._folder, self._stack = folder, stack
        self._buses = {free_port(): free_port() for _ in range(3 * (1 + replicas))}
        self.processes = {}
        for port in self._buses:
            self.start(port)
        nodes = [f"127.0.0.1:{port}" for port in self._buses]
        create = ["redis-cli", "--cluster", "create", *nodes, "--cluster-replicas", str(replicas)]
        subprocess.run([*create, "--cluster-yes"], check=True, capture_output=True)
        for node in self.nodes():
            eventually(lambda node=node: node.cluster("info")["cluster_state"] == "ok")
            eventually(lambda node=node: node.info().get("master_link_status", "up") == "up")
        self.url = f"redis://{nodes[1]}"

    def start(self, port):
        (folder := self._folder / str(port)).mkdir(exist_ok=True)
        options = "--cluster-enabled", "yes", "--cluster-port", str(self._buses[port])
        quick = "--cluster-node-timeout", "1500", "--repl-diskless-sync-delay", "0"
        server = redis_server(folder, port, *options, *quick, "--repl-ping-replica-period", "1")
        self.processes[port] = self._stack.enter_context(server)

    def nodes(self):
        return [redis.Redis("127.0.0.1", port) for port in self._buses]


@contextmanager
def redis_cluster(folder, replicas=0):
    """Three masters, each with that many replicas."""
    with ExitStack() as stack:
        yield Cluster(folder, stack, replicas)


def client_of(url):
    """For one server or a cluster."""
    client = redis.from_url(url)
    return redis.RedisCluster.from_url(url) if client.info()["cluster_enabled"] else client


def limit_memory(url, most_bytes):
    client = client_of(url)
    everywhere = {"target_nodes": "all"} if isinstance(client, redis.RedisCluster) else {}
    client.config_set("maxmemory", most_bytes, **everywhere)


def clock_was_ahead(url):
    """Leave the trace of a clock that ran an hour ahead, and return that time in microseconds."""
    milliseconds, client = int(time.time() + 3600) * 1000, client_of(url)
    for stream in map(keys.stream, range(SHARDS)):
        client.xdel(stream, client.xadd(stream, {"": ""}, f"{milliseconds}-0"))
    return milliseconds * 1000
