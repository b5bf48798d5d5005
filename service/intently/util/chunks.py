"""Splitting an iterable into chunks."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batched(values: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of up to `size` values, like `itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk
