"""The index from terms to items, which matches queries and new items to known ones."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, Final, NamedTuple

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import extractOne

from intently.contract.arrays import Floats, Ints, best_first
from intently.contract.text import IN_DESCRIPTION, pairs, words

MATCHES: Final = 8
"""A query or a new item stands for a blend of this many best-matching items."""
_QUERY_WORDS: Final = 32
_GUESSES: Final = 4
_COMPLETIONS: Final = 8
_CACHED_ROWS: Final = 2**24
_POSTINGS_READ: Final = 30_000
"""For a new item. Its commonest terms would cost most and say least."""
_COUNTS_PER_SORTED: Final = 32
"""Keeping a count for this many items takes about as long as sorting one more row."""


class Postings(NamedTuple):
    """Term t is in the items `rows[starts[t]:starts[t + 1]]`, with that slice of `weights`."""

    starts: Ints
    rows: Ints
    weights: Floats
    """TF-IDF, of length 1 for each item."""
    marks: Ints
    """[items] The `wording_mark` of each item as it was indexed."""


class Blend(NamedTuple):
    rows: Ints
    shares: Floats
    """Falling. They sum to 1, unless there are none."""


class Matches(NamedTuple):
    """The items that have any of a query's words."""

    rows: Ints
    """Rising."""
    coverage: Floats
    """The share of the query that each has, rare words counting more."""
    blend: Blend

    def coverage_of(self, rows: Ints) -> Floats:
        if not len(self.rows):
            return np.zeros(rows.shape, np.float32)
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        return np.asarray(self.coverage[places] * (self.rows[places] == rows))


class Lexicon:
    def __init__(self, terms: Sequence[str], postings: Postings) -> None:
        self.terms, self.postings = terms, postings
        self._stale = np.zeros(len(postings.marks), np.bool_)
        self._added: dict[str, dict[int, float]] = defaultdict(dict)
        self._added_terms: dict[int, Iterable[str]] = {}
        self._spellings: list[str] = []
        self.search = lru_cache(max(_CACHED_ROWS // len(self._stale), 64))(self._search)
        self.match = lru_cache(20_000)(self._match)

    def __reduce__(self) -> tuple[Any, ...]:
        """For sending to other trainers, without the caches."""
        return Lexicon, (self.terms, self.postings)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self.terms, range(len(self.terms)), strict=True))

    def weights(self, terms: Iterable[str]) -> dict[str, float]:
        """TF-IDF, of length 1."""
        weights = {
            term: (1 + math.log(times)) * self._rarity(len(self._built(term)[0]))
            for term, times in Counter(terms).items()
        }
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def replace(self, row: int, weights: Mapping[str, float]) -> None:
        """Index an item that is new, or whose wording has changed."""
        for term in self._added_terms.get(row, ()):
            del self._added[term][row]
        self._stale[row : row + 1] = True
        self._added_terms[row] = weights
        for term, weight in weights.items():
            if term not in self._numbers and term not in self._added:
                self._spellings = []
            self._added[term][row] = weight
        self.search.cache_clear()
        self.match.cache_clear()

    def nearest(self, wanted: Mapping[str, float]) -> Blend:
        """The items, of those that the index was built with, that are most like these `weights`."""
        parts, read = [], 0
        for term, weight in sorted(wanted.items(), key=lambda each: -each[1]):
            rows, weights = self._built(term)
            if read < _POSTINGS_READ:
                parts.append((rows, weight * weights))
            read += len(rows)
        return _blend(*_summed(parts))

    def share(self, term: str) -> float:
        """Of the items that the index was built with, how many have the term."""
        return len(self._built(term)[0]) / len(self._stale)

    def _match(self, query: str) -> Blend:
        return self.search(query).blend

    def _search(self, query: str) -> Matches:
        own = words(query)[:_QUERY_WORDS]
        fits, covers, whole = [self._holders(pair) for pair in pairs(own)], [], 0.0
        guesses = count()
        for word in dict.fromkeys(own):
            meant = [word]
            if not self._has(word) and next(guesses) < _GUESSES:
                meant = self._guessed(word)
            named = _summed(map(self._holders, meant))
            described = _summed(self._holders(IN_DESCRIPTION + each) for each in meant)
            if len(rows := np.union1d(named[0], described[0])):
                whole += (rarity := self._rarity(len(rows)))
                covers.append((rows, rarity * np.where(np.isin(rows, named[0]), 1, 0.5)))
                fits += named, described
        rows, covered = _summed(covers)
        coverage = covered / np.float32(whole or 1)
        return Matches(rows, coverage, _blend(rows, _summed(fits)[1] * coverage))

    def _has(self, word: str) -> bool:
        return any(len(self._holders(mark + word)[0]) for mark in ("", IN_DESCRIPTION))

    def _guessed(self, word: str) -> list[str]:
        """For a word that no item has: the words that it begins, or else one a slip away."""
        if len(word) < 3:
            return []
        if not self._spellings:
            bare = {term.removeprefix(IN_DESCRIPTION) for term in (*self.terms, *self._added)}
            self._spellings = sorted(filter(str.isalpha, bare))
        first = bisect_left(self._spellings, word)
        longer = [w for w in self._spellings[first : first + _COMPLETIONS] if w.startswith(word)]
        if longer or len(word) < 5 or not word.isalpha():
            return longer
        nearest = extractOne(word, self._spellings, scorer=OSA.distance, score_cutoff=1)
        return [nearest[0]] if nearest else []

    def _built(self, term: str) -> tuple[Ints, Floats]:
        starts, rows, weights, _ = self.postings
        number = self._numbers.get(term)
        span = slice(0) if number is None else slice(starts[number], starts[number + 1])
        return rows[span], weights[span]

    def _holders(self, term: str) -> tuple[Ints, Floats]:
        rows, weights = self._built(term)
        current, added = ~self._stale[rows], self._added.get(term, {})
        return (
            np.append(rows[current], np.fromiter(added, rows.dtype)),
            np.append(weights[current], np.fromiter(added.values(), np.float32)),
        )

    def _rarity(self, holders: int) -> float:
        return 1 + max(math.log((1 + len(self._stale)) / (1 + holders)), 0)


def _summed(parts: Iterable[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    """The distinct rows, rising, and the sum of each one's weights."""
    nothing = np.empty(0, np.int32), np.empty(0, np.float32)
    rows, weights = map(np.concatenate, zip(*parts, nothing, strict=True))
    if rows.max(initial=0) < _COUNTS_PER_SORTED * len(rows):
        sums = np.bincount(rows, weights).astype(np.float32)
        return (distinct := np.flatnonzero(sums > 0)), sums[distinct]
    distinct, where = np.unique(rows, return_inverse=True)
    return distinct, np.bincount(where, weights).astype(np.float32)


def _blend(rows: Ints, fit: Floats) -> Blend:
    best = best_first(fit, MATCHES)
    share = (fit[best] / fit[best[:1]]) ** 4  # One close match outweighs several loose ones.
    return Blend(rows[best], share / share.sum())
