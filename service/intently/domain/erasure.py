"""Tombstones: what is kept of erased users, so that their events are dropped if they come again.

Each begins with the keyed hash of an id, and has the time of the erasure. The hash alone covers all
that was sent under the id until then. A suffix narrows that to the id's anonymous events, or names
one event that its time would not give away.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Final

from intently.domain.events import DAY, SECOND, Event, shard_of

_AS_VISITOR: Final = b"v"
_RETRY_SPAN: Final = 7 * DAY
"""Events this long before an erasure may still be retried, and get a new time if they have none."""

Tombstone = tuple[bytes, int]


def user_key(user_id: str, secret: str) -> bytes:
    """The id's shard, then its keyed hash."""
    digest = hashlib.blake2b(user_id.encode(), key=secret.encode(), digest_size=16).digest()
    return bytes([shard_of(user_id)]) + digest


def visitor_key(anonymous_id: str, secret: str) -> bytes:
    return user_key(anonymous_id, secret) + _AS_VISITOR


def event_key(sender_id: str, event: Event, secret: str) -> bytes:
    """`store/post.lua` works out the same."""
    mark = f"{secret}{event.event_id or event.time}\0{event.item_id}"
    return user_key(sender_id, secret) + hashlib.sha1(mark.encode()).hexdigest()[:16].encode()


def tombstones(
    user_id: str, events: Sequence[Event], time: int, secret: str
) -> Iterator[Tombstone]:
    """For a user with these events who is erased at `time`, and for the visitors that they name."""
    yield user_key(user_id, secret), time
    for visitor in {event.anonymous_id for event in events} - {""}:
        yield visitor_key(visitor, secret), time
    yield from event_tombstones(user_id, events, time, secret)


def event_tombstones(
    user_id: str, events: Sequence[Event], time: int, secret: str
) -> Iterator[Tombstone]:
    """For the erased events that could come again with a time after the erasure's."""
    for event in events:
        if event.time > time - (_RETRY_SPAN if event.event_id else SECOND):
            senders = {user_id, event.anonymous_id} - {""}
            yield from ((event_key(sender, event, secret), time) for sender in senders)
