"""Words of item text and queries, and the index that matches one to the other."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import numpy as np

from intently.contract.arrays import Floats, Ints, best_first

MATCHES: Final = 8
"""A query enters a history as a blend of this many best-matching items."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, CJK
_INDIC = "\u0900-\u0dff"  # Their vowel signs are not \w.
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Split text into words without case or accents; unspaced scripts, into 1 and 2 characters."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    found: list[str] = []
    for run, word in _WORD.findall(unicodedata.normalize("NFC", bare)):
        found += [word] if word else [*run, *map("".join, pairwise(run))]
    return found


class Lexicon:
    """For each word, the items that use it and how much it says about each."""

    def __init__(self, vocabulary: Sequence[str], starts: Ints, rows: Ints, weights: Floats):
        """Word w is in items `rows[starts[w]:starts[w + 1]]`, with the same slice of `weights`."""
        self.words = {word: number for number, word in enumerate(vocabulary)}
        self.starts, self.rows, self.weights = starts, rows, weights

    def match(self, query: str) -> tuple[Ints, Floats]:
        """The rows of up to MATCHES items that fit the query best, and shares that sum to 1."""
        known = sorted({self.words[word] for word in words(query) if word in self.words})
        spans = [slice(self.starts[word], self.starts[word + 1]) for word in known] or [slice(0)]
        rows, where = np.unique(np.concatenate([self.rows[s] for s in spans]), return_inverse=True)
        weights = np.concatenate([self.weights[s] for s in spans])
        fit = np.bincount(where, weights).astype(np.float32)
        best = best_first(fit, MATCHES)
        share = fit[best] ** 4  # An item with every word outweighs several with only one.
        return rows[best], share / share.sum()
