"""HTTP load, and the processes to aim it at. Everything stays on the loopback address."""

import asyncio
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from urllib.request import ProxyHandler, build_opener

import numpy as np
import uvloop

LENGTH = re.compile(rb"content-length: (\d+)")
INTENTLY = [sys.executable, "-m", "intently"]
DURABLE = "--appendonly", "yes", "--appendfsync", "always"


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(path, value, method="POST"):
    body = json.dumps(value)
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


class Line(asyncio.Protocol):
    """One connection. An HTTP client library would cost more than the server does."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def ask(self, request):
        self.answer = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self.answer

    def data_received(self, data):
        self.received += data
        head, end, body = self.received.partition(b"\r\n\r\n")
        if end and len(body) >= int((LENGTH.findall(head) or [0])[0]):
            self.answer.set_result(self.received)
            self.received = b""


async def connected(port, count):
    loop = asyncio.get_running_loop()
    return [(await loop.create_connection(Line, "127.0.0.1", port))[1] for _ in range(count)]


def is_good(answer):
    return answer.startswith(b"HTTP/1.1 20") and b'"degraded":true' not in answer


def closed_loop(port, requests, connections, seconds):
    """Each connection sends its next request once it has an answer. Returns the latencies in ms."""
    latencies, requests = [], itertools.cycle(requests)

    async def client(line, end):
        while (start := time.perf_counter()) < end:
            if not is_good(answer := await line.ask(next(requests))):
                raise RuntimeError(f"A request failed: {answer}")
            latencies.append(time.perf_counter() - start)
        line.transport.close()

    async def run():
        lines, end = await connected(port, connections), time.perf_counter() + seconds
        await asyncio.gather(*(client(line, end) for line in lines))

    uvloop.run(run())
    return 1000 * np.array(latencies)


def on_schedule(port, requests, rate, seconds, connections=200):
    """Requests are due at even intervals, whatever became of earlier ones. Returns each one's
    latency in ms from when it was due, and its answer. One that finds no connection is not sent."""
    results, requests = [], itertools.cycle(requests)

    def done(due, line, free, answer):
        results.append((1000 * (time.perf_counter() - due), answer.result()))
        free.append(line)

    async def run():
        lines = await connected(port, connections)
        free, start = list(lines), time.perf_counter()
        for number in range(int(rate * seconds)):
            while time.perf_counter() < (due := start + number / rate):
                time.sleep(1e-4)  # The loop's timers count in whole milliseconds.
                await asyncio.sleep(0)
            if free:
                line = free.pop(0)  # In turn, so that the server closes none as idle.
                line.ask(next(requests)).add_done_callback(partial(done, due, line, free))
            if number % 64 == 0:
                await asyncio.sleep(0)
        while len(free) < connections:
            await asyncio.sleep(0.01)
        for line in lines:
            line.transport.close()

    uvloop.run(run())
    return results


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, core=None, ready="/readyz", **options):
    """Yields the process, with the seconds that it took to be `ready`."""
    pin = None if core is None else lambda: os.sched_setaffinity(0, {core})
    started, direct = time.perf_counter(), build_opener(ProxyHandler({}))
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, preexec_fn=pin, **options
        ) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(OSError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    if ready:
                        direct.open(f"http://127.0.0.1:{port}{ready}").close()
                    break
                time.sleep(0.02)
            else:
                log.seek(0)
                sys.exit(f"{command} did not start: {log.read().decode()}")
            process.port, process.seconds = port, time.perf_counter() - started
            yield process
        finally:
            process.terminate()


def serving(home, *options, core=None):
    port = free_port()
    return running([*INTENTLY, "serve", "--home", home, "--port", port, *options], port, core)


@contextmanager
def working(home, url):
    """A worker, at a low priority so that it leaves the servers their cores."""
    command = ["nice", *INTENTLY, "worker", "--home", str(home), "--redis", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def redis_server(*options, core=None):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options]
    with tempfile.TemporaryDirectory() as folder, running(command, port, core, None, cwd=folder):
        yield f"redis://127.0.0.1:{port}"


def timed(*command, **options):
    """A command's wall time in seconds, its peak memory in GiB, and what it printed."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed: {output}")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20, output


def memory_of(pid):
    """GiB in use by a process and its descendants, with shared pages divided among their users."""
    with open(f"/proc/{pid}/smaps_rollup") as file:  # noqa: PTH123
        own = int(re.search(r"Pss: +(\d+)", file.read())[1]) / 2**20
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return own + sum(memory_of(int(child)) for child in children)
