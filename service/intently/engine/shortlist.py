"""The first stage: the candidates of each list."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress
from typing import Final, NamedTuple

import numpy as np

from intently.contract.arrays import Bools, Floats, Ints, best_first
from intently.contract.bundle import Bundle
from intently.contract.history import QUERY, Step
from intently.engine.retrieval import SEARCHED, Retriever, Search, best_eligible, first_eligible
from intently.engine.rules import Draft, relevance
from intently.engine.stock import Pool, Stock

_SOURCES: Final = 3
"""Neighbours come from this many of the newest items."""


class Shortlists(NamedTuple):
    """For B users."""

    histories: Sequence[Sequence[Step]]
    rows: Ints
    """[B, C]"""
    valid: Bools
    """[B, C] False at the padding on the right."""
    by_intent: Floats
    """[B, K, C] The retriever's logits."""

    def only(self, kept: Bools) -> "Shortlists":
        histories = list(compress(self.histories, kept))
        return Shortlists(histories, self.rows[kept], self.valid[kept], self.by_intent[kept])


class Sources:
    def __init__(self, bundle: Bundle, stock: Stock) -> None:
        self._stock, self._vectors = stock, stock.vectors.keys
        self._retrieve = Retriever(bundle.index, self._vectors)
        self._ranking = ranking = bundle.ranking
        self._fewest = ranking.plan.candidates if ranking else SEARCHED
        self._hot = best_first(bundle.trending, ranking.plan.trending if ranking else 0).tolist()

    def shortlists(self, drafts: Sequence[Draft], intents: Floats) -> Shortlists:
        found = self.candidates(drafts, list(intents))
        rows = np.full((len(drafts), max(1, *map(len, found))), -1)
        for n, own in enumerate(found):
            rows[n, : len(own)] = own
        by_intent = intents @ self._vectors[rows].swapaxes(1, 2)
        return Shortlists([draft.steps for draft in drafts], rows, rows >= 0, by_intent)

    def candidates(
        self, drafts: Sequence[Draft], intents: Sequence[Floats | None]
    ) -> list[list[int]]:
        """Each draft's eligible rows, chosen by its `intents` [K, D] or else by trend."""
        found: list[list[int]] = [[] for _ in drafts]
        searches = []
        for n, (draft, own) in enumerate(zip(drafts, intents, strict=True)):
            pools = draft.pools()
            if draft.ask.among is not None:
                rows = map(self._stock.vocabulary.rows.get, draft.ask.among)
                known = [row for row in rows if row is not None and pools[0].mask[row]]
                found[n] = first_eligible(known, len(known), draft.excluded)
                continue
            for pool in pools:
                count = max(draft.wanted, self._fewest if pool is pools[0] else SEARCHED)
                if own is None or draft.matches:
                    found[n] += self._scanned(draft, own, pool, count)
                else:
                    searches.append((n, Search(own, count, pool, draft.excluded)))
        retrieved = self._retrieve([search for _, search in searches])
        for (n, search), best in zip(searches, retrieved, strict=True):
            if not found[n]:  # The list's own pool, not a boost's.
                best += self._related(drafts[n], search.pool, best)
            found[n] += best
        return [list(dict.fromkeys(rows)) for rows in found]

    def _scanned(self, draft: Draft, intents: Floats | None, pool: Pool, count: int) -> list[int]:
        """The best of a query's matches, or else of the whole pool."""
        rows, levels = pool.rows, relevance(np.zeros(1))
        if draft.matches:
            eligible = pool.mask[draft.matches.rows]
            rows, levels = draft.matches.rows[eligible], relevance(draft.matches.coverage[eligible])
            if len(rows) > (needed := count + len(draft.excluded)):
                high = levels >= np.partition(levels, -needed)[-needed]
                rows, levels = rows[high], levels[high]
        if intents is None:
            taste = self._stock.vectors.trending[rows]
        else:
            taste = self._vectors.best_products(intents, rows)
        return best_eligible(rows, 1000.0 * levels.astype(float) + taste, count, draft.excluded)

    def _related(self, draft: Draft, pool: Pool, retrieved: list[int]) -> list[int]:
        """For the ranker: what the history holds or searched for, its newest items' neighbours,
        and what is trending."""
        if not self._ranking or not self._ranking.plan.related:
            return []
        most, vocabulary = self._ranking.plan.related, self._stock.vocabulary
        newest = draft.steps[: -_SOURCES - 1 : -1]
        searched = [vocabulary.match(s.event.query).rows.tolist() for s in newest if s.row == QUERY]
        sources = [s.row for s in newest if s.row != QUERY] if draft.like is None else [draft.like]
        twins = self._stock.vectors.twins[np.array(sources, np.intp)]
        near = self._ranking.neighbours[twins, : most // 2]
        habits = [] if draft.ask.exclude_seen is True else _habits(draft.steps)
        others = dict.fromkeys(chain(*searched, habits, near.T.ravel().tolist()))
        eligible = (row for row in others if row >= 0 and pool.mask[row])
        taken = {*retrieved, *draft.excluded}
        related = first_eligible(eligible, 2 * most if len(habits) > most else most, taken)
        return related + [row for row in self._hot if pool.mask[row] and row not in taken]


def _habits(steps: Sequence[Step]) -> list[int]:
    """The history's items, those that it has most often and most lately first."""
    weights: dict[int, float] = defaultdict(float)
    for age, step in enumerate(reversed(steps)):
        weights[step.row] += 1 + 2 / (1 + age / 4)
    return sorted(weights, key=weights.__getitem__, reverse=True)
