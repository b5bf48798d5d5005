"""A list's candidates: the retriever's and, with a ranker, the newest items' neighbours."""

from collections.abc import Sequence, Set
from itertools import compress, islice
from typing import Final, NamedTuple

from intently.contract.arrays import Bools, Floats, Ints
from intently.contract.bundle import Ranking
from intently.contract.history import QUERY, Step

_SOURCES: Final = 3
"""Neighbours come from this many of the newest items."""


class Shortlists(NamedTuple):
    """For B users."""

    histories: Sequence[Sequence[Step]]
    anchors: Ints
    """[B, K] Each intent's main step, counted back from -1."""
    rows: Ints
    """[B, C]"""
    valid: Bools
    """[B, C] False at the padding on the right, which repeats the first candidate."""
    by_intent: Floats
    """[B, K, C] The retriever's logits."""

    def only(self, kept: Bools) -> "Shortlists":
        histories = list(compress(self.histories, kept))
        return Shortlists(
            histories, self.anchors[kept], self.rows[kept], self.valid[kept], self.by_intent[kept]
        )


def widened(
    retrieved: list[int], steps: Sequence[Step], excluded: Set[int], ranking: Ranking, offered: int
) -> list[int]:
    """Add the history's own items, if they are eligible, and the newest ones' neighbours."""
    plan = ranking.plan
    own = [step.row for step in reversed(steps[-plan.steps :]) if step.row != QUERY]
    near = ranking.neighbours[own[:_SOURCES], : plan.related // 2].T.ravel().tolist()
    taken = {*retrieved, *excluded}
    others = (row for row in dict.fromkeys(own + near) if row < offered and row not in taken)
    return [*retrieved, *islice(others, plan.related)]
