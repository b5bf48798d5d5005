"""Incremental parsing and streaming of large JSON bodies. Parsing 16 MB in one call would block
the event loop, and so every other request."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from typing import Any, Final

import msgspec
from fastapi import HTTPException, Request
from msgspec import Raw
from pydantic_core import from_json

from intently.config.settings import limits, within_limit
from intently.engine.shelves import Shelf
from intently.errors import InputError
from intently.util.slices import pause, pausing

CHUNK_BYTES: Final = 2**16
"""This much JSON is parsed, or written, in one call, which takes about a millisecond."""
_MAX_DEPTH: Final = 32
"""A large value may nest this deep, since every level scans its text again. This is a round value
above the 20 levels of the deepest filter that the default limits allow."""
_STAND_INS: Final = {word: b"1%019d" % secrets.randbits(63) for word in (b"NaN", b"Infinity")}
"""Python's `json` writes these words and `from_json` reads them, but the splitters do not. So each
is a number that no body has while the body is split, and a word again when its part is parsed."""
_split_array = msgspec.json.Decoder(list[Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


async def receive(request: Request) -> bytearray:
    """Read a request's body, and refuse it with 413 as soon as it is known to be over the limit."""
    content, limit = bytearray(), limits().max_body_bytes
    if int(request.headers.get("content-length", 0)) <= limit:
        async for chunk in request.stream():
            content += chunk
            if len(content) > limit:
                break
        else:
            return content
    raise HTTPException(
        413, f"The body is over {limit:,} bytes; send less, or raise INTENTLY_MAX_BODY_BYTES."
    )


def parse(content: bytearray) -> Any:
    """Parse a JSON body into Python objects. Under `in_slices`, other requests run meanwhile."""
    try:
        marks = pausing((b",", b"[", b"{", *_STAND_INS))
        within_limit(sum(map(content.count, marks)), "max_body_values")
    except ValueError as error:
        raise InputError(f"body: its count of values {error}") from None
    for word, number in pausing(_STAND_INS.items()):
        content = content.replace(word, number)
    try:
        return _value(memoryview(content.strip()), 0)
    except (ValueError, RecursionError) as error:
        raise InputError(f"body: Invalid JSON: {error}") from None


def _value(text: memoryview, level: int) -> Any:
    """Parse a small value at once, and a large array or object member by member."""
    pause()
    if len(text) <= CHUNK_BYTES or text[0] not in b"[{":
        return from_json(_restored(bytes(text)))
    if level > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    if text[0] in b"[":
        return [_value(memoryview(part), level + 1) for part in _split_array(text)]
    return {
        _restored(name.encode()).decode(): _value(memoryview(part), level + 1)
        for name, part in _split_object(text).items()
    }


def _restored(text: bytes) -> bytes:
    for word, number in _STAND_INS.items():
        text = text.replace(number, word)
    return text


async def streamed(answer: dict[str, Any]) -> AsyncIterator[bytes]:
    """Encode a list response as JSON chunks. With `fields`, it may be hundreds of megabytes."""
    chunk = bytearray()
    for part in _parts(answer):
        chunk += part
        if len(chunk) > 4 * CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
            await asyncio.sleep(0)
    yield bytes(chunk)


def _parts(value: Any) -> Iterator[bytes]:
    """Encode a value as JSON fragments, one for each recommended item."""
    if isinstance(value, Shelf):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        for number, (name, member) in enumerate(value.items()):
            yield (b"," if number else b"{") + msgspec.json.encode(name) + b":"
            yield from _parts(member)
        yield b"}"
    elif isinstance(value, list) and value:
        for number, member in enumerate(value):
            yield b"," if number else b"["
            yield from _parts(member)
        yield b"]"
    else:
        yield msgspec.json.encode(value)
