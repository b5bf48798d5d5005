"""A list's rules: which items are eligible, and how scored candidates become its picks."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Final, NamedTuple

import numpy as np

from intently.bundle.vocabulary import QUERY, Step
from intently.domain.events import NOW, SEARCH, Event, role_of
from intently.domain.filters import Filter, Test
from intently.domain.items import GROUP
from intently.engine.asks import PERSONAL, RELEVANCE, SIMILAR, TRENDING, Answer, Ask, Pick
from intently.engine.hiding import hidden_items
from intently.engine.pool import Pool
from intently.engine.stock import Stock
from intently.util.arrays import Floats, Ints, unit
from intently.util.slices import pausing

_MOST_STEPS: Final = 1_000
_MOST_SEARCHES: Final = 30
_ON_TOPIC: Final = 3.0
_LEVELS: Final = 20
"""Of relevance. Each is worth a factor of 2, and taste less than that."""

Explain = Callable[[Ints, Sequence[Pick]], None]
"""Adds reasons to picks, given their positions among the candidates."""


class Scored(NamedTuple):
    rows: Ints
    scores: Floats
    """In (0, 1]."""
    explain: Explain | None = None


class Draft:
    """One list. If caps leave it short, it asks for more candidates, without the full values."""

    def __init__(self, ask: Ask, stock: Stock) -> None:
        vocabulary = stock.vocabulary
        self.ask, self._stock = ask, stock
        self.like = vocabulary.rows.get(ask.like) if ask.like else None
        if self.like in vocabulary.blank:
            self.like = None
        self.steps = [] if ask.like else vocabulary.steps(ask.events, _MOST_SEARCHES)[-_MOST_STEPS:]
        self.strategy = PERSONAL if self.steps else RELEVANCE if ask.query else TRENDING
        if self.like is not None:
            self.strategy = SIMILAR
        self.matches = vocabulary.lexicon.search(ask.query) if ask.query else None
        if ask.query:
            self.steps += vocabulary.steps([Event(NOW, "", SEARCH, ask.query)])
        self._offers = offers = ask.among is None
        self._hidden = hidden_items(ask.events, stock)
        hides = offers and (not ask.query or ask.exclude_seen is True)
        unwanted = [*seen_items(ask), *ask.exclude, ask.like, *(self._hidden if hides else ())]
        self.excluded = stock.with_variants(unwanted)
        self._caps = {**ask.max_per, GROUP: 1} if offers and stock.has(GROUP) else ask.max_per
        self._counts: dict[tuple[str, str], int] = {}
        self._picks: list[Pick] = []
        self.topic: Floats | None = None
        self.is_done = False
        self._pools = [stock.pool(ask.filter, offers)]
        for boost in ask.boost:
            also, unless = (boost.filter, None) if boost.factor > 1 else ((), boost.filter)
            self._pools.append(stock.pool(ask.filter + also, offers, unless))
        # Made after the pools, so they cover every candidate even if items were added meanwhile.
        self._boosts = [(stock.pool(b.filter, False).mask, b.factor) for b in ask.boost]

    @property
    def wanted(self) -> int:
        return self.ask.k - len(self._picks)

    @property
    def cost(self) -> int:
        """Roughly how many usual lists could be scored in the time that this one takes. A usual
        one has about 100 candidates, one pool, and a short history."""
        ask, steps = self.ask, self.steps
        candidates = ask.k if ask.among is None else len(ask.among)
        searches = [step.row for step in steps[-_MOST_SEARCHES:]].count(QUERY)
        history = (len(steps) + len(self.excluded)) // 500 + searches // 5
        return len(self._pools) * (1 + candidates // 150) + history

    def pools(self) -> list[Pool]:
        """The eligible items; and the part that each boost favours, whose best may lie deep."""
        if not (unfilled := self._unfilled()):
            return self._pools
        passing = self._stock.passing(unfilled, len(self._stock.available))
        offered = self._stock.vocabulary.offered
        return [Pool(pool.mask & passing[: len(pool.mask)], offered) for pool in self._pools]

    def narrowed(self, steps: list[Step], topic: Floats) -> "Draft":
        """A fresh draft under the same rules, for a part of the history. It prefers items whose
        traits are like the unit vector `topic`."""
        draft = copy.copy(self)
        draft.steps, draft.excluded, draft.topic = steps, set(self.excluded), topic
        draft._counts, draft._picks = {}, []
        return draft

    def likeness(self, rows: Ints) -> Floats:
        """Each row's cosine with the `topic`."""
        assert self.topic is not None
        return np.asarray(unit(self._stock.vectors.traits(rows)) @ self.topic)

    def take(self, scored: Scored, besides: Set[int] = frozenset()) -> None:
        rows, scores = scored.rows, self._adjusted(scored)
        order = (-scores).argsort(kind="stable")
        if besides:
            self.excluded |= besides
            order = order[[row not in besides for row in rows[order].tolist()]]
        if self._caps:
            order = np.fromiter(self._within_caps(order.tolist(), rows.tolist()), np.intp)
        chosen = order[: self.wanted]
        item_ids, taken = self._stock.vocabulary.item_ids, rows[chosen].tolist()
        picks = list(map(Pick, map(item_ids.__getitem__, taken), scores[chosen].tolist()))
        if scored.explain and picks and self.ask.reasons:
            scored.explain(chosen, picks)
        self._picks += picks
        self.excluded.update(taken)
        self.is_done = not self.wanted or len(chosen) == len(rows) or not (picks or besides)

    def answer(self) -> Answer:
        ask, rows = self.ask, self._stock.vocabulary.rows
        picks = sorted(self._picks, key=lambda pick: -pick.score) if self._caps else self._picks
        if ask.among and not ask.filter:
            least = picks[-1].score / 2 if picks else 1.0
            excluded = {*ask.exclude, *seen_items(ask)}
            unknown = [i for i in dict.fromkeys(ask.among) if i not in rows and i not in excluded]
            picks += [Pick(item_id, least) for item_id in unknown[: self.wanted]]
        for pick in pausing(picks) if ask.fields else ():
            row = rows.get(pick.item_id)
            pick.fields = {f: None if row is None else self._stock.cell(row, f) for f in ask.fields}
        return Answer(picks, self.strategy)

    def _adjusted(self, scored: Scored) -> Floats:
        rows, scores = scored.rows, scored.scores.astype(np.float64)
        if self.topic is not None:
            scores *= np.exp(_ON_TOPIC * (self.likeness(rows) - 1))
        if self.matches:
            level = relevance(self.matches.coverage_of(rows))
            scores = 2.0 ** (level - _LEVELS) * (1 + scores**0.25) / 2
        for is_boosted, factor in self._boosts:
            scores[is_boosted[rows]] *= factor
        if not self._offers and len(rows):
            hidden = list(self._stock.with_variants(self._hidden))
            is_out = ~self._stock.available[rows] | np.isin(rows, hidden)
            scores[is_out] = scores.min() / 2
        return scores

    def _within_caps(self, order: list[int], rows: list[int]) -> Iterator[int]:
        wanted = self.wanted
        for position in pausing(order):
            own = {(f, value) for f in self._caps for value in self._stock.keys(rows[position], f)}
            if all(self._counts.get(each, 0) < self._caps[each[0]] for each in own):
                self._counts.update({each: self._counts.get(each, 0) + 1 for each in own})
                yield position
                if not (wanted := wanted - 1):
                    return

    def _unfilled(self) -> Filter:
        """Passes the items that no cap stops yet."""
        if not self._counts:
            return ()
        full: dict[str, set[str]] = defaultdict(set)
        for (field, value), count in pausing(self._counts.items()):
            if count >= self._caps[field]:
                full[field].add(value)
        return tuple(Test(field, "not_in", frozenset(values)) for field, values in full.items())


def relevance(coverage: Floats) -> Floats:
    """Whole levels, of which only a full match has the highest."""
    return np.asarray(np.floor(coverage * _LEVELS + 1e-3))


def seen_items(ask: Ask) -> list[str]:
    if ask.exclude_seen is True:
        return [e.item_id for e in ask.events if role_of(e.type, e.value) in {"interest", "seen"}]
    types = {*map(str.lower, ask.exclude_seen or ())}
    return [event.item_id for event in ask.events if event.type in types]
