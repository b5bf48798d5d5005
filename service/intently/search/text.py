"""The terms that items and queries are compared by."""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Final

import msgspec

from intently.domain.items import PROSE_FIELDS, Item, content

IN_DESCRIPTION: Final = "~"
"""Marks a word of a description, which says less about what the item is."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, CJK
_INDIC = "\u0900-\u0dff"  # Their vowel signs are not \w.
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"(?<=[a-z]{2})(?:(ies?)|(?<=ch|sh|ss|.x)es|(?<=[a-z]{2}[^\Wsui])s)\b")
_CODE = re.compile(r"-?\d+(\.\d+)?$|https?://")
_as_json = msgspec.json.Encoder(order="sorted").encode


def words(text: str) -> list[str]:
    """Words without case, accents or English plurals; of unspaced scripts, 1 and 2 characters."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    bare = _PLURAL.sub(lambda ending: "y" if ending[1] else "", bare)
    found: list[str] = []
    for run, word in _WORD.findall(unicodedata.normalize("NFC", bare)):
        found += [word] if word else [*run, *map("".join, pairwise(run))]
    return found


def pairs(tokens: list[str]) -> list[str]:
    return list(map(" ".join, pairwise(tokens)))


def item_terms(item: Item) -> list[str]:
    """Words, pairs of words, whole attribute values, and the rough size of numbers."""
    terms = [f"{field}={value}" for field, value in content(item) if field not in PROSE_FIELDS]
    for field, value in _wording(item):
        tokens = words(value)
        terms += (
            [IN_DESCRIPTION + w for w in tokens]
            if field == "description"
            else tokens + pairs(tokens)
        )
    for field, cell in item.items():
        if type(cell) in (int, float) and 0 <= cell < 1e15:
            terms.append(f"{field}~{round(2 * math.log1p(cell))}")
    return terms


def wording_mark(item: Item) -> int:
    """Changes with the text that people might search by, but not with a price."""
    wordy = {field: cell for field, cell in item.items() if isinstance(cell, (str, list))}
    return zlib.crc32(_as_json(wordy))


def is_code(value: str) -> bool:
    return bool(_CODE.match(value))


def _wording(item: Item) -> Iterator[tuple[str, str]]:
    return ((f, value) for f, value in content(item) if f in PROSE_FIELDS or not is_code(value))
