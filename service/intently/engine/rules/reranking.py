"""The rules of a re-ranking, which keeps the caller's items even if they cannot be offered."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import filterfalse

import numpy as np

from intently.catalogue.index import CatalogueIndex
from intently.domain.history import History
from intently.engine.request import Request, ScoredItem
from intently.engine.rules.adjustments import Adjustment
from intently.engine.rules.builder import ListBuilder
from intently.engine.rules.hiding import hidden_items
from intently.util.arrays import Floats, Ints
from intently.util.slices import pausing


class RerankBuilder(ListBuilder):
    """Unavailable and hidden items come after the others, and unknown ones last."""

    offers = False

    def __init__(
        self,
        index: CatalogueIndex,
        request: Request,
        history: History,
        adjustments: Sequence[Adjustment],
    ) -> None:
        options, rows = request.options, index.vocabulary.rows
        # This comes first, since an item may be added while the list is made.
        unknown = dict.fromkeys(filterfalse(rows.__contains__, request.item_ids))
        seen = history.items_of(options.exclude_seen)
        super().__init__(index, options, seen, adjustments)
        hidden = index.rows_with_variants(hidden_items(history, index.catalogue))
        self._adjustments.append(partial(_unoffered_last, index, list(hidden)))
        self._unknown = {} if options.filter else unknown  # No unknown item passes a filter.
        self._seen = seen

    def restrict(self, item_ids: Iterable[str]) -> None:
        super().restrict(wanted := set(item_ids))
        self._unknown = dict.fromkeys(filter(wanted.__contains__, self._unknown))

    def items(self) -> list[ScoredItem]:
        items, fields = super().items(), self._options.fields
        if not self._unknown:
            return items
        left_out = {*self._options.exclude, *self._seen, *(item.item_id for item in items)}
        unknown = [item_id for item_id in self._unknown if item_id not in left_out]
        score = min(item.score for item in items) / 2 if items else 1.0
        last = [ScoredItem(item_id, score) for item_id in unknown[: self.missing]]
        for item in pausing(last) if fields else ():
            item.fields = dict.fromkeys(fields)
        return items + last


def _unoffered_last(index: CatalogueIndex, hidden: list[int], rows: Ints, scores: Floats) -> Floats:
    is_unoffered = ~index.is_available(rows)
    if hidden:
        is_unoffered |= np.isin(rows, hidden)
    if is_unoffered.any():
        scores[is_unoffered] = scores.min() / 32  # So low that no wish for variety lifts it.
    return scores
