"""The list builder, which says what is eligible and takes the best candidates that rules allow."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import islice
from typing import ClassVar, NamedTuple, Self

import numpy as np

from intently.catalogue.eligible import EligibleSet
from intently.catalogue.index import CatalogueIndex
from intently.domain.items import GROUP
from intently.engine.request import ScoredItem
from intently.engine.rules.adjustments import Adjustment, boosted
from intently.engine.rules.caps import Caps
from intently.engine.rules.variety import Variety
from intently.schemas.lists import ListOptions
from intently.util.arrays import Bools, Floats, Ints
from intently.util.slices import pausing


class Scored(NamedTuple):
    """One list's candidates, as a scorer gives them."""

    rows: Ints
    scores: Floats
    """Above 0."""
    explain: Callable[[Ints, Sequence[ScoredItem]], None] | None = None
    """Adds reasons to the chosen items, given their positions among the candidates."""


class ListBuilder:
    """Builds one list from scored candidates, and asks for more while caps leave it short."""

    offers: ClassVar[bool] = True
    """Whether the list proposes items, which must then be available and not variants of another."""

    def __init__(
        self,
        index: CatalogueIndex,
        options: ListOptions,
        unwanted: Iterable[str],
        adjustments: Sequence[Adjustment] = (),
    ) -> None:
        """The `unwanted` items are left out, with their variants. Boosts follow `adjustments`."""
        self._index, self._options, catalogue = index, options, index.catalogue
        self.excluded = index.rows_with_variants([*unwanted, *options.exclude])
        """The rows that may not be candidates, those that the list has by now among them."""
        self._eligible = [index.eligible(options.filter, self.offers)]
        for boost in options.boost:
            also, unless = (boost.filter, None) if boost.factor > 1 else ((), boost.filter)
            self._eligible.append(index.eligible(options.filter + also, self.offers, unless))
        self._adjustments = list(adjustments)
        for boost in options.boost:  # Last, so that they cover even items that were just added.
            is_boosted = index.eligible(boost.filter, False).mask
            self._adjustments.append(partial(boosted, is_boosted, boost.factor))
        has_variants = self.offers and catalogue.has(GROUP)
        most = {**options.max_per, GROUP: 1} if has_variants else options.max_per
        self._caps = Caps(catalogue, most) if most else None
        self.variety: Variety | None = None
        self._items: list[ScoredItem] = []
        self.is_done = False

    @property
    def missing(self) -> int:
        """How many more items the list needs."""
        return self._options.k - len(self._items)

    def restrict(self, item_ids: Iterable[str]) -> None:
        """Let only these items into the list."""
        vocabulary = self._index.vocabulary
        rows = [vocabulary.rows[item_id] for item_id in item_ids if item_id in vocabulary.rows]
        is_wanted = np.zeros(len(vocabulary.item_ids), np.bool_)
        is_wanted[rows] = True
        self._eligible = self._narrowed(is_wanted)

    def eligible_sets(self) -> list[EligibleSet]:
        """The eligible items, then the subset that each boost favours, which is retrieved apart."""
        if not self._caps or not self._items or not (unfilled := self._caps.unfilled()):
            return self._eligible
        return self._narrowed(self._index.passing(unfilled))

    def _narrowed(self, passing: Bools) -> list[EligibleSet]:
        in_index = self._index.vocabulary.offered
        return [EligibleSet(e.mask & passing[: len(e.mask)], in_index) for e in self._eligible]

    def fork(self, first: Adjustment) -> Self:
        """An empty list under the same rules, with one more adjustment before the others."""
        fork = copy.copy(self)
        fork.excluded, fork._adjustments = set(self.excluded), [first, *self._adjustments]
        fork._caps = self._caps and Caps(self._index.catalogue, self._caps.most)
        fork._items = []
        return fork

    def take(self, scored: Scored, besides: Set[int] = frozenset()) -> None:
        """Add the best candidates, leaving out the rows `besides` from now on."""
        rows = scored.rows
        scores: Floats = scored.scores.astype(np.float64)
        for adjust in self._adjustments:
            scores = adjust(rows, scores)
        order, item_ids = (-scores).argsort(kind="stable"), self._index.vocabulary.item_ids
        if besides:
            self.excluded |= besides
            order = order[[row not in besides for row in rows[order].tolist()]]
        if self._caps or self.variety:
            admitted = self._admitted(rows[order], scores[order])
            order = order[np.fromiter(islice(admitted, min(self.missing, len(order))), np.intp)]
        chosen = order[: self.missing]
        taken = rows[chosen].tolist()
        items = list(
            map(ScoredItem, map(item_ids.__getitem__, taken), scores[chosen].tolist(), strict=True)
        )
        if scored.explain and items:
            scored.explain(chosen, items)
        self._items += items
        self.excluded.update(taken)
        self.is_done = not self.missing or len(chosen) == len(rows) or not (items or besides)

    def _admitted(self, rows: Ints, scores: Floats) -> Iterator[int]:
        """The positions of sorted candidates, in the order in which they enter the list."""
        caps, item_ids, listed = self._caps, self._index.vocabulary.item_ids, rows.tolist()

        def admit(position: int) -> bool:
            return not caps or caps.admit(item_ids[listed[position]])

        if self.variety:
            return self.variety.choose(rows, scores, admit)
        return filter(admit, pausing(range(len(rows))))

    def items(self) -> list[ScoredItem]:
        """The finished list, with the fields that were asked for."""
        items = self._items
        if self._caps and not self.variety:
            items = sorted(items, key=lambda item: -item.score)
        if fields := self._options.fields:
            value = self._index.catalogue.value
            for item in pausing(items):
                item.fields = {field: value(item.item_id, field) for field in fields}
        return items
