"""Prefix completion and typo correction over the catalogue's words."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from rapidfuzz.distance import OSA
from rapidfuzz.process import extractOne

from intently.util.slices import pausing

_COMPLETIONS: Final = 8
_SHORTEST_PREFIX: Final = 3
_SHORTEST_TYPO: Final = 5


class Spellings:
    """Sorted words, in a list for each initial so that adding or scanning one is quick."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_initial: dict[str, list[str]] = defaultdict(list)
        for word in filter(_can_be_meant, set(words)):
            self._by_initial[word[0]].append(word)
        for known in self._by_initial.values():
            known.sort()

    def update(self, word: str, is_known: bool) -> None:
        """Add or remove a word."""
        if _can_be_meant(word):
            known = self._by_initial[word[0]]
            place = bisect_left(known, word)
            is_listed = known[place : place + 1] == [word]
            known[place : place + is_listed] = [word] * is_known

    def guesses(self, word: str) -> list[str]:
        """For a word that no item has: the words that it begins, or else one a slip away."""
        if len(word) < _SHORTEST_PREFIX:
            return []
        known = self._by_initial.get(word[0], [])
        first = bisect_left(known, word)
        longer = [other for other in known[first : first + _COMPLETIONS] if other.startswith(word)]
        if longer or len(word) < _SHORTEST_TYPO or not word.isalpha():
            return longer
        for _, known in pausing(sorted(self._by_initial.items())):
            if nearest := extractOne(word, known, scorer=OSA.distance, score_cutoff=1):
                return [nearest[0]]
        return []


def _can_be_meant(word: str) -> bool:
    return len(word) > _SHORTEST_PREFIX and word.isalpha()
