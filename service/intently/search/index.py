"""The inverted index from terms to items, which matches queries and new items to known ones."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, Final, NamedTuple

import numpy as np

from intently.search.spellings import Spellings
from intently.search.text import IN_DESCRIPTION, pairs, words
from intently.util.arrays import Floats, Ints, best_first
from intently.util.caching import SizedCache
from intently.util.slices import pause, pausing

MATCHES: Final = 8
"""A query or a new item stands for a blend of this many best-matching items."""
LEVELS: Final = 20
"""Matches are ordered by so many levels of relevance, and by taste within each."""
_QUERY_WORDS: Final = 32
_GUESSES: Final = 4
"""Only so many of a query's words are read, and so many unknown ones corrected, to bound cost."""
_MATCHES_BYTES: Final = 2**26
"""Room for 5,000 queries that each match 1,000 items."""
_BLENDS_BYTES: Final = 2**25
"""Room for 25,000 short queries."""
_POSTINGS_READ: Final = 30_000
"""The most postings that a new item reads. Its commonest terms would cost most and say least."""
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
    """A weighted mean of a few items."""

    rows: Ints
    shares: Floats
    """The weights, in falling order. They sum to 1, unless there are none."""


class Matches(NamedTuple):
    """The items that have any of a query's words."""

    rows: Ints
    """In rising order."""
    coverage: Floats
    """The share of the query that each has, rare words counting more."""
    blend: Blend

    def coverage_of(self, rows: Ints) -> Floats:
        if not len(self.rows):
            return np.zeros(rows.shape, np.float32)
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        return np.asarray(self.coverage[places] * (self.rows[places] == rows))


class InvertedIndex:
    def __init__(self, terms: Sequence[str], postings: Postings) -> None:
        self.terms, self.postings = terms, postings
        self._stale = np.zeros(len(postings.marks), np.bool_)
        self._added: dict[str, dict[int, float]] = defaultdict(dict)
        self._added_terms: dict[int, Iterable[str]] = {}
        self._spellings: Spellings | None = None
        self._matches = SizedCache[str, Matches](_MATCHES_BYTES, _matches_size)
        self._blends = SizedCache[str, Blend](_BLENDS_BYTES, lambda query, _: sys.getsizeof(query))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it without its caches, to send it to other training processes."""
        return InvertedIndex, (self.terms, self.postings)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self.terms, range(len(self.terms)), strict=True))

    def spellings(self) -> Spellings:
        """The words to correct to. They are sorted on first use, and kept current from then on."""
        if self._spellings is None:
            terms = *self.terms, *self._added
            self._spellings = Spellings(term.removeprefix(IN_DESCRIPTION) for term in terms)
        return self._spellings

    def weights(self, terms: Iterable[str]) -> dict[str, float]:
        """A document's TF-IDF weights, as a unit vector."""
        counts, starts = Counter(terms), self.postings.starts
        numbers = np.array([self._numbers.get(term, -1) for term in counts], np.intp)
        frequencies = np.where(numbers < 0, 0, starts[numbers + 1] - starts[numbers])
        weights = tf_idf(np.fromiter(counts.values(), float), frequencies, len(self._stale))
        return dict(zip(counts, (weights / np.linalg.norm(weights)).tolist(), strict=True))

    def replace(self, row: int, weights: Mapping[str, float]) -> None:
        """Index an item that is new, or whose wording has changed."""
        former = self._added_terms.get(row, ())
        self._stale[row : row + 1] = True
        self._added_terms[row] = weights
        for term, weight in weights.items():
            is_new = term not in self._added and term not in self._numbers
            self._added[term][row] = weight
            if is_new and self._spellings:
                self._spellings.update(term.removeprefix(IN_DESCRIPTION), is_known=True)
        for term in former:
            if term not in weights:
                self._remove(term, row)
        self._matches.clear()
        self._blends.clear()

    def nearest(self, wanted: Mapping[str, float]) -> Blend:
        """The items, of those that the index was built with, that are most like these `weights`."""
        parts, read = [], 0
        known = filter(self._numbers.__contains__, wanted)
        for term in sorted(known, key=wanted.__getitem__, reverse=True):
            rows, weights = self._trained_postings(term)
            parts.append((rows, wanted[term] * weights))
            if (read := read + len(rows)) >= _POSTINGS_READ:
                break
        return _blend(*_summed(parts))

    def share(self, term: str) -> float:
        """Of the items that the index was built with, how many have the term."""
        return len(self._trained_postings(term)[0]) / len(self._stale)

    def search(self, query: str) -> Matches:
        return self._matches.get(query, self._search)

    def blend(self, query: str) -> Blend:
        """The best matches of a query, which stand for it in a history."""
        return self._blends.get(query, lambda query: self.search(query).blend)

    def _search(self, query: str) -> Matches:
        query_words = words(query)[:_QUERY_WORDS]
        fits = [self._postings(pair) for pair in pausing(pairs(query_words))]
        covers, whole, guesses = [], 0.0, count()
        for word in pausing(dict.fromkeys(query_words)):
            meant = [word]
            if not self._has(word) and next(guesses) < _GUESSES:
                meant = self.spellings().guesses(word)
            named = _summed(map(self._postings, meant))
            described = _summed(self._postings(IN_DESCRIPTION + guess) for guess in meant)
            if len(rows := np.union1d(named[0], described[0])):
                whole += (idf := float(tf_idf(1, len(rows), len(self._stale))))
                covers.append((rows, idf * np.where(np.isin(rows, named[0]), 1, 0.5)))
                fits += named, described
        pause()
        rows, covered = _summed(covers)
        coverage = covered / np.float32(whole or 1)
        fit_rows, fit = _summed(fits)
        if len(fit_rows) > len(rows):  # An item lost a pair of the words during a pause.
            fit = fit[np.isin(fit_rows, rows)]
        return Matches(rows, coverage, _blend(rows, fit * coverage))

    def _remove(self, term: str, row: int) -> None:
        """Drop an added posting, and with the last one the term."""
        del self._added[term][row]
        if not self._added[term]:
            del self._added[term]
            if self._spellings:
                word = term.removeprefix(IN_DESCRIPTION)
                forms = word, IN_DESCRIPTION + word
                is_known = any(form in self._numbers or form in self._added for form in forms)
                self._spellings.update(word, is_known)

    def _has(self, word: str) -> bool:
        return any(len(self._postings(mark + word)[0]) for mark in ("", IN_DESCRIPTION))

    def _trained_postings(self, term: str) -> tuple[Ints, Floats]:
        starts, rows, weights, _ = self.postings
        number = self._numbers.get(term)
        span = slice(0) if number is None else slice(starts[number], starts[number + 1])
        return rows[span], weights[span]

    def _postings(self, term: str) -> tuple[Ints, Floats]:
        rows, weights = self._trained_postings(term)
        current, added = ~self._stale[rows], self._added.get(term, {})
        return (
            np.append(rows[current], np.fromiter(added, rows.dtype)),
            np.append(weights[current], np.fromiter(added.values(), np.float32)),
        )


def tf_idf(counts: Floats | float, frequencies: Ints | int, documents: int) -> Floats:
    """Sublinear term frequency, times smoothed IDF. `frequencies` count documents with the term."""
    idf = 1 + np.maximum(np.log((1 + documents) / (1 + frequencies)), 0)
    return np.asarray((1 + np.log(counts)) * idf)


def relevance_level(coverage: Floats) -> Floats:
    """Coverage in whole LEVELS, of which only a full match has the highest."""
    return np.asarray(np.floor(coverage * LEVELS + 1e-3))


def _matches_size(query: str, matches: Matches) -> int:
    return sys.getsizeof(query) + matches.rows.nbytes + matches.coverage.nbytes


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
