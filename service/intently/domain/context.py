"""Context: a few short facts about a visit, such as its country or device."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

import msgspec

from intently.domain.items import as_text

MOST_NAMES: Final = 8
MOST_CHARS: Final = 100

Context = dict[str, str]


def parse_context(given: Any) -> Context:
    """Validate a context. Numbers become their text, and empty values are left out."""
    if not isinstance(given, Mapping) or len(given) > MOST_NAMES:
        raise ValueError(
            f'must be an object of at most {MOST_NAMES} names, such as {{"country": "DE"}}'
        )
    context = {}
    for name, value in given.items():
        if not isinstance(name, str) or not 0 < len(name) <= MOST_CHARS:
            raise ValueError(f"a name must have 1 to {MOST_CHARS} characters")
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if not isinstance(value, str | int | float | None) or not is_finite:
            raise ValueError(f"{name} must be one text, number, true or false")
        if len(text := "" if value is None else as_text(value)) > MOST_CHARS:
            raise ValueError(f"{name} is over the limit of {MOST_CHARS} characters; send a code")
        if text:
            context[name] = text
    encode_context(context)  # Refuses text that is not valid Unicode.
    return context


def encode_context(context: Context) -> str:
    """A context as events hold it: JSON with sorted names, or nothing."""
    return msgspec.json.encode(context, order="sorted").decode() if context else ""


@lru_cache(4_096)
def decode_context(encoded: str) -> Mapping[str, str]:
    return msgspec.json.decode(encoded, type=Context) if encoded else {}
