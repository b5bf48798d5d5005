"""Tombstones: what is kept of erased users, so that their events are dropped if they come again.

A tombstone is a key and the time of the erasure. The key begins with the keyed hash of an id, which
alone covers everything sent under that id until then. A suffix narrows it to the id's anonymous
events, or names one event whose retry could arrive with a later time.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Final

from intently.domain.events import DAY, SECOND, Event, shard_of

_AS_VISITOR: Final = b"v"
_RETRY_SPAN: Final = 7 * DAY
"""Events this long before an erasure may still be retried, and get a new time if they have none. A
round value."""

Tombstone = tuple[bytes, int]


def user_key(user_id: str, secret: str) -> bytes:
    """The tombstone key for all of an id's events: its shard, then its keyed hash."""
    digest = hashlib.blake2b(user_id.encode(), key=secret.encode(), digest_size=16).digest()
    return bytes([shard_of(user_id)]) + digest


def visitor_key(anonymous_id: str, secret: str) -> bytes:
    """The tombstone key for only the anonymous events of an id."""
    return user_key(anonymous_id, secret) + _AS_VISITOR


def event_key(sender_id: str, event: Event, secret: str) -> bytes:
    """The tombstone key for one event. `store/post.lua` computes the same key."""
    mark = f"{secret}{event.retry_id or event.time}\0{event.item_id}"
    return user_key(sender_id, secret) + hashlib.sha1(mark.encode()).hexdigest()[:16].encode()


def tombstones(
    user_id: str, events: Sequence[Event], time: int, secret: str
) -> Iterator[Tombstone]:
    """The tombstones for a user erased at `time`, and for the anonymous ids in their events."""
    yield user_key(user_id, secret), time
    for visitor in {event.anonymous_id for event in events} - {""}:
        yield visitor_key(visitor, secret), time
    yield from event_tombstones(user_id, events, time, secret)


def event_tombstones(
    user_id: str, events: Sequence[Event], time: int, secret: str
) -> Iterator[Tombstone]:
    """A tombstone for each erased event that could be retried with a time after the erasure."""
    for event in events:
        if event.time > time - (_RETRY_SPAN if event.retry_id else SECOND):
            senders = {user_id, event.anonymous_id} - {""}
            yield from ((event_key(sender, event, secret), time) for sender in senders)
