"""Prometheus metrics, summed over all of a server's processes."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

REQUEST_SECONDS = Histogram(
    "intently_request_seconds",
    "Time to answer a request.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
LISTS = Counter("intently_lists", "Lists served, by strategy.", ["strategy"])
EVENTS = Counter("intently_events", "Events posted, accepted or duplicate.", ["outcome"])
REDIS_FAULTS = Counter("intently_redis_faults", "Calls to Redis that failed.")
BATCH_SIZE = Histogram(
    "intently_batch_size", "Lists made in one engine call.", buckets=(1, 2, 4, 8, 16, 32, 64)
)

# Looking labels up costs more than counting does.
request_seconds = cache(REQUEST_SECONDS.labels)
lists = cache(LISTS.labels)


def exposition() -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return generate_latest(registry)
