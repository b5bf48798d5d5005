"""Redis's keys. Users hash to fixed tags, so a user's keys and stream share a cluster slot."""

from collections.abc import Iterable
from typing import Final

from intently.domain.events import shard_of

FORMAT: Final = 2
"""Redis of an earlier format version is filled again. Its streams and histories read the same."""
HELD: Final = "intently:held"
"""JSON: the format version, and which archive Redis holds, up to which row."""
CHANGES: Final = "intently:{items}:changes"
"""A stream of posted item changes. An entry's id is its time, and its field the time before."""
VERSION: Final = "intently:{items}:version"
"""The time of the newest of those."""
CHANGED_BYTES: Final = "intently:{items}:bytes"
"""The size of those that are not archived yet."""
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


def canary(shard: int) -> str:
    """There since before the last filling, unless the shard's histories were lost or expired."""
    return f"{_tag(shard)}mark"


def tombstones(shard: int) -> str:
    """A hash from each tombstone to the time of its erasure."""
    return f"{_tag(shard)}erased"


def history(user_id: str) -> str:
    """The user's newest events, oldest first, as `history.lua` lays them out."""
    return f"{_tag(shard_of(user_id))}h:{user_id}"


def overflow(user_id: str) -> str:
    """The identities of events that lately left the history, so that their retries are known."""
    return f"{_tag(shard_of(user_id))}o:{user_id}"


def of_users(shard: int, user_ids: Iterable[str]) -> list[str]:
    """The shard's stream and tombstones, then each user's history and overflow."""
    tag = _tag(shard)
    return [stream(shard), tombstones(shard), *(f"{tag}{k}:{u}" for u in user_ids for k in "ho")]


def _tag(shard: int) -> str:
    # Redis takes the first braces as the tag, so braces in an id, which come later, are harmless.
    return f"intently:{{{shard}}}:"
