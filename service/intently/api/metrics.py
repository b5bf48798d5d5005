"""Prometheus metrics, summed over all of a server's processes."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from intently.config.settings import limits
from intently.schemas.status import Health

REQUEST_SECONDS = Histogram(
    "intently_request_seconds",
    "Time to answer a request.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
LISTS = Counter("intently_lists", "Lists served, by strategy.", ["strategy"])
EVENTS = Counter("intently_events", "Events posted, accepted, duplicate or ignored.", ["outcome"])
REDIS_FAULTS = Counter("intently_redis_faults", "Calls to Redis that failed.")
BATCH_SIZE = Histogram(
    "intently_batch_size", "Lists made in one engine call.", buckets=(1, 2, 4, 8, 16, 32, 64)
)

# Label lookups are cached, since one costs more than the increment that follows it.
request_seconds = cache(REQUEST_SECONDS.labels)
lists = cache(LISTS.labels)


def exposition(health: Health) -> bytes:
    """Render the metrics of all processes, and gauges of `health`, in Prometheus's text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    gauges: dict[str, tuple[str, float]] = {
        "redis_up": ("1 if Redis answers and has room.", health.redis not in {"down", "full"}),
        "worker_up": ("1 if a worker can archive.", health.worker == "ok"),
        "backlog": ("Posts that wait to be archived.", health.backlog),
        "backlog_limit": ("About where posts start to be refused.", limits().max_backlog),
    }
    with suppress(ValueError):  # A version starts with its time, unless someone named it.
        trained = datetime.strptime(health.model[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
        gauges["model_timestamp_seconds"] = "When the live model was trained.", trained.timestamp()
    families: list[Metric] = [
        GaugeMetricFamily(f"intently_{name}", *gauge) for name, gauge in gauges.items()
    ]
    families.append(
        InfoMetricFamily("intently_model", "The live model.", {"version": health.model})
    )
    return generate_latest(registry) + generate_latest(_StaticCollector(families))


class _StaticCollector(NamedTuple):
    """A Prometheus collector of metrics that are already computed."""

    families: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.families
