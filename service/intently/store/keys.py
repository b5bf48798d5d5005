"""Redis's keys. Users hash to fixed tags, so a user's keys and stream share a cluster slot."""

import zlib
from typing import Final

FORMAT: Final = 1
SHARDS: Final = 16
HELD: Final = "intently:held"
"""JSON: the format version, and which archive Redis holds, up to which row."""


def shard_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % SHARDS


def stream(shard: int) -> str:
    """Posted events that are not archived yet."""
    return f"{_tag(shard)}stream"


def history(user_id: str) -> str:
    """A MessagePack array of the user's newest events, oldest first."""
    return f"{_tag(shard_of(user_id))}h:{user_id}"


def overflow(user_id: str) -> str:
    """Identities of events that the cap lately pushed out, so that their retries are known."""
    return f"{_tag(shard_of(user_id))}o:{user_id}"


def _tag(shard: int) -> str:
    # Redis takes the first braces as the tag, so braces in an id, which come later, are harmless.
    return f"intently:{{{shard}}}:"
