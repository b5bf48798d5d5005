"""The first stage: the candidates of each list."""

from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import chain
from typing import Final, NamedTuple

import numpy as np

from intently.bundle.bundle import Bundle
from intently.bundle.vocabulary import QUERY, Step
from intently.config.settings import Device
from intently.engine.padded import Padded
from intently.engine.pool import Pool
from intently.engine.retrieval import (
    SEARCHED,
    Search,
    Searcher,
    best_eligible,
    first_eligible,
)
from intently.engine.rules import Draft, relevance
from intently.engine.stock import Stock
from intently.search.index import Matches
from intently.util.arrays import Floats, Ints, best_first
from intently.util.slices import pause

_NEWEST: Final = 3
"""Neighbours come from this many of the newest items."""


class Shortlists(NamedTuple):
    """For B users."""

    histories: Sequence[Sequence[Step]]
    steps: Padded
    rows: Ints
    """[B, C] Padded on the right with -1."""
    counts: list[int]
    """How many each user has."""
    repeaters: list[int]
    """The users whose candidates may hold an item of their history."""
    keys: Floats
    """[B, C, D]"""
    by_intent: Floats
    """[B, K, C] The retriever's logits."""

    def part(self, span: slice) -> "Shortlists":
        """Some of each user's candidates, to work out their features."""
        rows, keys, by_intent = self.rows[:, span], self.keys[:, span], self.by_intent[..., span]
        return self._replace(rows=rows, keys=keys, by_intent=by_intent)


class Sources:
    def __init__(self, bundle: Bundle, stock: Stock, device: Device) -> None:
        self._stock, self._vectors = stock, stock.vectors.keys
        self.retrieve = Searcher(bundle.index, self._vectors, device)
        self._ranking = ranking = bundle.ranking
        self._fewest = ranking.plan.candidates if ranking else SEARCHED
        self._by_trend = best_first(bundle.trending, 512)
        self._hot = self._by_trend[: ranking.plan.trending if ranking else 0].tolist()

    def shortlists(self, drafts: Sequence[Draft], intents: Floats, steps: Padded) -> Shortlists:
        found = self.candidates(drafts, list(intents))
        counts = list(map(len, found))
        width = max(1, *counts)
        flat = chain.from_iterable(own + [-1] * (width - len(own)) for own in found)
        rows = np.fromiter(flat, np.intp, len(found) * width).reshape(-1, width)
        keys, histories = self._vectors(rows), [draft.steps for draft in drafts]
        repeaters = [n for n, draft in enumerate(drafts) if draft.ask.exclude_seen is not True]
        by_intent = intents @ keys.swapaxes(1, 2)
        return Shortlists(histories, steps, rows, counts, repeaters, keys, by_intent)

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
                known = pools[0].among(row for row in rows if row is not None)
                found[n] = first_eligible(known, len(known), draft.excluded)
                continue
            for pool in pools:
                pause()
                count = max(draft.wanted, self._fewest if pool is pools[0] else SEARCHED)
                if draft.matches:
                    found[n] += self._matching(draft.matches, own, pool, count, draft.excluded)
                elif own is None:
                    found[n] += self._trending(pool, max(draft.wanted, SEARCHED), draft.excluded)
                else:
                    searches.append((n, Search(own, count, pool, draft.excluded)))
        retrieved = self.retrieve([search for _, search in searches])
        for (n, search), best in zip(searches, retrieved, strict=True):
            if not found[n]:  # The list's own pool, not a boost's.
                best += self._related(drafts[n], search.pool, best)
            found[n] += best
        return [
            list(dict.fromkeys(rows)) if draft.ask.boost or draft.ask.among else rows
            for draft, rows in zip(drafts, found, strict=True)
        ]

    def _trending(self, pool: Pool, count: int, excluded: Set[int]) -> list[int]:
        head = self._by_trend[pool.mask[self._by_trend]][: count + len(excluded)]
        if len(found := first_eligible(head.tolist(), count, excluded)) == count:
            return found
        return best_eligible(pool.rows, self._stock.vectors.trending(pool.rows), count, excluded)

    def _matching(
        self, matches: Matches, intents: Floats | None, pool: Pool, count: int, excluded: Set[int]
    ) -> list[int]:
        """By relevance, then by taste."""
        eligible = pool.mask[matches.rows]
        rows, levels = matches.rows[eligible], relevance(matches.coverage[eligible])
        if len(rows) > (needed := count + len(excluded)):
            high = levels >= np.partition(levels, -needed)[-needed]
            rows, levels = rows[high], levels[high]
        if intents is None:
            taste = self._stock.vectors.trending(rows)
        else:
            (taste,) = self._vectors.best_products(intents[None], rows)
        return best_eligible(rows, 1000.0 * levels.astype(float) + taste, count, excluded)

    def _related(self, draft: Draft, pool: Pool, retrieved: list[int]) -> list[int]:
        """For the ranker: what the history holds or searched for, its newest items' neighbours,
        and what is trending."""
        if not self._ranking:
            return []
        most, vocabulary = self._ranking.plan.related, self._stock.vocabulary
        newest = draft.steps[: -_NEWEST - 1 : -1]
        blends = (vocabulary.match(step.event.query) for step in newest if step.row == QUERY)
        searched = [pool.among(blend.rows.tolist()) for blend in blends]
        sources = [s.row for s in newest if s.row != QUERY] if draft.like is None else [draft.like]
        twins = self._stock.vectors.twins(np.array(sources, np.intp))
        near = self._ranking.neighbours.take(twins, axis=0)[:, : most // 2].T.ravel().tolist()
        habits = [] if draft.ask.exclude_seen is True else _habits(draft.steps)
        others, taken = dict.fromkeys(chain(*searched, habits, near)), {-1, *retrieved}
        taken |= draft.excluded
        related = first_eligible(filter(pool.has, others), most * (1 + (len(habits) > most)), taken)
        taken.update(related)
        return related + first_eligible(filter(pool.has, self._hot), len(self._hot), taken)


def _habits(steps: Sequence[Step]) -> list[int]:
    """The history's items, those that it has most often and most lately first."""
    weights: dict[int, float] = defaultdict(float)
    for age, step in enumerate(reversed(steps)):
        weights[step.row] += 1 + 2 / (1 + age / 4)
    return sorted(weights, key=weights.__getitem__, reverse=True)
