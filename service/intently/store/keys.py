"""Redis's keys. Users hash to fixed tags, so a user's keys and stream share a cluster slot."""

from collections.abc import Iterable
from typing import Final

from intently.contract.events import shard_of

FORMAT: Final = 1
HELD: Final = "intently:held"
"""JSON: the format version, and which archive Redis holds, up to which row."""
CHANGES: Final = "intently:{items}:changes"
"""A stream of posted item changes. An entry's id is its time, and its field the time before."""
VERSION: Final = "intently:{items}:version"
"""The time of the newest of those."""
QUEUE: Final = "intently:{jobs}:queue"
"""A stream of the jobs that have not ended."""
JOBS: Final = "intently:{jobs}:recent"
"""A list of job ids, the newest first."""
WORKER: Final = "intently:{jobs}:worker"
"""There while a worker runs."""


def job(job_id: str) -> str:
    return f"intently:{{jobs}}:job:{job_id}"


def cancelled(job_id: str) -> str:
    return f"intently:{{jobs}}:cancelled:{job_id}"


def schedule(rule: int | str) -> str:
    return f"intently:{{jobs}}:schedule:{rule}"


def stream(shard: int) -> str:
    """What is not archived yet: a user and their events, or the time of their erasure."""
    return f"{_tag(shard)}stream"


def mark(shard: int) -> str:
    """There since before the last filling, unless a cluster has lost this shard's master."""
    return f"{_tag(shard)}mark"


def erasures(shard: int) -> str:
    """A hash from each erased id's keyed hash to its time."""
    return f"{_tag(shard)}erased"


def history(user_id: str) -> str:
    """The user's newest events, oldest first, as `merge.lua` lays them out."""
    return f"{_tag(shard_of(user_id))}h:{user_id}"


def of_users(shard: int, user_ids: Iterable[str]) -> list[str]:
    """The shard's stream and erasures, then each user's history and overflow. That has the
    identities of events that lately left the history, so that their retries are known."""
    tag = _tag(shard)
    return [stream(shard), erasures(shard), *(f"{tag}{k}:{u}" for u in user_ids for k in "ho")]


def _tag(shard: int) -> str:
    # Redis takes the first braces as the tag, so braces in an id, which come later, are harmless.
    return f"intently:{{{shard}}}:"
