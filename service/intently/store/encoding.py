"""How a history is serialised in Redis. `history.lua` reads and writes the same layout."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, Final, NamedTuple, Self

import msgspec
from msgspec.structs import astuple

from intently.domain.events import Event

HEAD: Final = struct.Struct(">BBdBI")
"""The fixed-size header of a history: MessagePack for the start of [newest time, events]."""
_DEFAULTS: Final = astuple(Event(0))
_decode = msgspec.msgpack.Decoder(tuple[float, list[Event]]).decode
_encode = msgspec.msgpack.Encoder().encode


def decode(stored: bytes | None) -> list[Event]:
    return _decode(stored)[1] if stored else []


def encode(events: Sequence[Event]) -> bytes:
    if not events:
        return b""
    head = HEAD.pack(0x92, 0xCB, events[-1].time, 0xDD, len(events))
    return head + b"".join([_encode(_without_trailing_defaults(event)) for event in events])


def _without_trailing_defaults(event: Event) -> tuple[Any, ...]:
    fields = astuple(event)
    length = len(fields)
    while length > 1 and fields[length - 1] == _DEFAULTS[length - 1]:
        length -= 1
    return fields[:length]


class Rewrite(NamedTuple):
    """An edited history, with what `replace.lua` needs to detect writes since it was read."""

    history: bytes
    dropped: bytes
    """Events that left the history. They go in the user's overflow set, to deduplicate retries."""
    read_count: int
    read_bytes: int
    read_digest: str

    @classmethod
    def of(cls, read: bytes, history: Sequence[Event], dropped: Sequence[Event]) -> Self:
        count = HEAD.unpack_from(read)[-1] if read else 0
        digest = hashlib.sha1(read[HEAD.size :], usedforsecurity=False).hexdigest()
        return cls(encode(history), encode(dropped), count, len(read), digest)
