"""A history as the arrays that a model reads."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from intently.util.arrays import Ints

ROW, KIND, GAP, TIME, SALE = COLUMNS = range(5)
"""The columns of `Steps.table`."""
MOST_EVENT_TYPES: Final = 16
"""How many event types a model tells apart."""
GAP_CLASSES: Final = 16
"""Each is four times as long as the one before, so the last begins at over four years."""


class Steps:
    """A step is an item or a search query. Steps are in order, the oldest first."""

    __slots__ = "queries", "table"

    def __init__(self, table: Ints, queries: Sequence[str] = ()) -> None:
        self.table, self.queries = table, queries
        """`table` is [steps, 5]:

        ROW   the item's row in the vocabulary, or -1 - q for `queries[q]`
        KIND  the event type's number; 0 is the commonest type, and any that training never saw
        GAP   the class of the time since the step before; 0 if that is unknown
        TIME  microseconds since 1970; negative if the event has no time
        SALE  for a sale, a number from 1 that only the lines of one order share; otherwise 0
        """

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, positions: slice | list[int]) -> Steps:
        return Steps(self.table[positions], self.queries)

    def __add__(self, later: Steps) -> Steps:
        table = np.concatenate([self.table, later.table])
        rows = table[len(self) :, ROW]
        rows[rows < 0] -= len(self.queries)
        return Steps(table, [*self.queries, *later.queries])

    def newest_rows(self, count: int) -> list[int]:
        """The ROW of the newest steps, the oldest of them first."""
        rows: list[int] = self.table[-count:, ROW].tolist()
        return rows

    def query(self, row: int) -> str:
        """The query that a negative row stands for."""
        return self.queries[-1 - row]
