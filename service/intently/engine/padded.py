"""Histories as arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from intently.bundle.vocabulary import QUERY, Step, Vocabulary
from intently.search.index import Blend
from intently.util.arrays import Bools, Floats, Ints

Lookup = Callable[[Ints], Floats]
"""Gives items' vectors, by row."""


class Padded(NamedTuple):
    """The newest steps of B histories, padded on the left to L."""

    rows: Ints
    """[B, L] QUERY at a query, and at padding."""
    context: Ints
    """[B, L, 2] Kind and gap."""
    real: Bools
    queries: dict[tuple[int, int], tuple[str, Blend]]
    """By user and position, which counts back from -1."""

    @classmethod
    def of(cls, histories: Sequence[Sequence[Step]], most: int, vocabulary: Vocabulary) -> "Padded":
        histories = [steps[-most:] for steps in histories]
        length = max(map(len, histories))
        flat: list[int] = []
        queries = {}
        for user, steps in enumerate(histories):
            flat += (QUERY, 0, 0, 0) * (length - len(steps))
            for position, step in enumerate(steps, start=-len(steps)):
                flat += step.row, step.kind, step.gap, 1
                if step.row == QUERY:
                    queries[user, position] = step.event.query, vocabulary.match(step.event.query)
        numbers = np.fromiter(flat, np.int64).reshape(len(histories), length, 4)
        return cls(numbers[..., 0], numbers[..., 1:3], numbers[..., 3] > 0, queries)

    def newest(self, most: int) -> "Padded":
        queries = {place: own for place, own in self.queries.items() if place[1] >= -most}
        return Padded(self.rows[:, -most:], self.context[:, -most:], self.real[:, -most:], queries)

    def vectors(self, lookup: Lookup) -> Floats:
        """[B, L, D] A query is the blend of its matches, and padding is zero."""
        vectors = np.multiply(lookup(self.rows), self.real[..., None], dtype=np.float32)
        for place, (_, (rows, shares)) in self.queries.items():
            vectors[place] = shares @ lookup(rows)
        return vectors
