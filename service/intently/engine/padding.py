"""Several histories' steps, padded to one length for a model call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from intently.bundle.steps import COLUMNS, GAP, KIND, ROW, Steps
from intently.search.index import Blend, InvertedIndex
from intently.util.arrays import Bools, Floats, Ints

Lookup = Callable[[Ints], Floats]
"""Gives items' vectors, by row."""


class PaddedSteps(NamedTuple):
    """The newest steps of B histories, padded on the left to L."""

    rows: Ints
    """[B, L] Negative at a query, and at padding."""
    context: Ints
    """[B, L, 2] The event type's number, and the class of the time since the step before."""
    mask: Bools
    """[B, L] False at padding."""
    queries: dict[tuple[int, int], tuple[str, Blend]]
    """Each query and its best matches, by history and position. Positions count back from -1."""

    @classmethod
    def of(cls, histories: Sequence[Steps], most: int, text_index: InvertedIndex) -> PaddedSteps:
        length = min(max(map(len, histories)), most)
        table = np.zeros((len(histories), length, len(COLUMNS)), np.int64)
        table[..., ROW] = -1
        mask, queries = np.zeros(table.shape[:2], np.bool_), {}
        for user, steps in enumerate(histories):
            count = min(len(steps), length)
            table[user, -count:], mask[user, -count:] = steps.table[-count:], True
            for position, row in enumerate(
                steps.newest_rows(count) if steps.queries else (), -count
            ):
                if row < 0:
                    queries[user, position] = steps.query(row), text_index.blend(steps.query(row))
        return cls(table[..., ROW], table[..., KIND : GAP + 1], mask, queries)

    def newest(self, most: int) -> PaddedSteps:
        queries = {place: query for place, query in self.queries.items() if place[1] >= -most}
        return PaddedSteps(
            self.rows[:, -most:], self.context[:, -most:], self.mask[:, -most:], queries
        )

    def vectors(self, lookup: Lookup) -> Floats:
        """[B, L, D] A query's vector is the blend of its matches', and padding is zero."""
        vectors = np.multiply(lookup(self.rows), self.mask[..., None], dtype=np.float32)
        for place, (_, (rows, shares)) in self.queries.items():
            vectors[place] = shares @ lookup(rows)
        return vectors
