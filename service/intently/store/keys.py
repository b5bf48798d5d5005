"""Redis's keys. Users hash to shards, and a shard's hash tag keeps its keys in one cluster slot."""

from collections.abc import Iterable
from typing import Final

from intently.domain.events import shard_of

FORMAT: Final = 2
"""Redis of an earlier format version is backfilled again. Its streams and histories read the
same."""
HELD: Final = "intently:held"
"""The watermark, as JSON: the format version, and which archive Redis holds, up to which row."""
CHANGES: Final = "intently:{items}:changes"
"""A stream of posted item changes. An entry's id is its time, and its field the time before."""
VERSION: Final = "intently:{items}:version"
"""The catalogue version: the time of the newest posted item change."""
CHANGED_BYTES: Final = "intently:{items}:bytes"
"""The size of the item changes that are not archived yet."""
STATISTICS: Final = "intently:{statistics}:updates"
"""A stream of updates to the live statistics. An entry's id is the arrival number at its end."""
QUEUE: Final = "intently:{jobs}:queue"
"""A stream of the jobs that have not ended."""
JOBS: Final = "intently:{jobs}:recent"
"""A list of job ids, the newest first."""
WORKER: Final = "intently:{jobs}:worker"
"""The worker's heartbeat, which expires when no worker runs."""


def job(job_id: str) -> str:
    return f"intently:{{jobs}}:job:{job_id}"


def cancelled(job_id: str) -> str:
    return f"intently:{{jobs}}:cancelled:{job_id}"


def schedule(rule: int | str) -> str:
    """The time or event count at which a retraining rule last fired."""
    return f"intently:{{jobs}}:schedule:{rule}"


def stream(shard: int) -> str:
    """A shard's unarchived entries. Each is a user with their events, or with their erasure
    time."""
    return f"{_tag(shard)}stream"


def canary(shard: int) -> str:
    """A sentinel set before each full backfill. If it is gone, the shard may have lost
    histories."""
    return f"{_tag(shard)}mark"


def tombstones(shard: int) -> str:
    """A hash from each tombstone to the time of its erasure."""
    return f"{_tag(shard)}erased"


def history(user_id: str) -> str:
    """The user's newest events, oldest first, as `history.lua` lays them out."""
    return f"{_tag(shard_of(user_id))}h:{user_id}"


def overflow(user_id: str) -> str:
    """A sorted set of the events that recently left the user's history, to deduplicate retries."""
    return f"{_tag(shard_of(user_id))}o:{user_id}"


def of_users(shard: int, user_ids: Iterable[str]) -> list[str]:
    """A script's keys: the shard's stream and tombstones, then each user's history and overflow."""
    tag = _tag(shard)
    return [stream(shard), tombstones(shard), *(f"{tag}{k}:{u}" for u in user_ids for k in "ho")]


def _tag(shard: int) -> str:
    # Redis takes the first braces as the tag, so braces in an id, which come later, are harmless.
    return f"intently:{{{shard}}}:"
