"""Reading and writing large JSON bodies in slices. One call of a parser on 16 MB would hold up
every other request."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any, Final

import msgspec
from msgspec import Raw
from pydantic_core import from_json

from intently.config.settings import within_limit
from intently.engine.shelves import Shelf
from intently.errors import InputError
from intently.util.slices import pause, pausing

WHOLE_BYTES: Final = 2**16
"""This much JSON is parsed, or written, in about a millisecond."""
_MOST_LEVELS: Final = 32
"""Each level of a large value scans its text again. The deepest filter by default has 20."""
_split_array = msgspec.json.Decoder(list[Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


def parsed(content: bytearray) -> Any:
    """The body as Python objects."""
    try:
        within_limit(sum(map(content.count, pausing(b",[{"))), "max_body_values")
    except ValueError as error:
        raise InputError(f"body: its count of values {error}") from None
    try:
        return _value(memoryview(content.strip()), 0)
    except (ValueError, RecursionError) as error:
        raise InputError(f"body: Invalid JSON: {error}") from None


def _value(text: memoryview, level: int) -> Any:
    pause()
    if len(text) <= WHOLE_BYTES or text[0] not in b"[{":
        return from_json(bytes(text))
    if level > _MOST_LEVELS:
        raise ValueError("it is nested too deeply")
    if text[0] in b"[":
        return [_value(memoryview(part), level + 1) for part in _split_array(text)]
    return {name: _value(memoryview(part), level + 1) for name, part in _split_object(text).items()}


async def streamed(answer: dict[str, Any]) -> AsyncIterator[bytes]:
    """A list's answer as JSON, in chunks. With `fields` it may be hundreds of megabytes."""
    chunk = bytearray()
    for part in _parts(answer):
        chunk += part
        if len(chunk) > 4 * WHOLE_BYTES:
            yield bytes(chunk)
            chunk.clear()
            await asyncio.sleep(0)
    yield bytes(chunk)


def _parts(value: Any) -> Iterator[bytes]:
    """Each item of a list is one part."""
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
