"""Candidate sources that follow from the history's own steps. They share one quota."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from intently.bundle.steps import ROW
from intently.engine.model import Model
from intently.engine.sources.base import Proposal, SourceRequest, per_list

_NEWEST: Final = 3
"""Searches and neighbours come from this many of the newest steps."""
_NOTHING: Final = Proposal((), 0)


@per_list
def searched(model: Model, need: SourceRequest) -> Proposal:
    """The best matches of the newest searches."""
    if not (steps := need.pending.steps).queries:
        return _NOTHING
    queries = [steps.query(row) for row in reversed(steps.newest_rows(_NEWEST)) if row < 0]
    blends = map(model.vocabulary.text_index.blend, queries)
    rows = need.eligible.among(row for blend in blends for row in blend.rows.tolist())
    return Proposal(rows, _quota(model, need))


@per_list
def repeats(model: Model, need: SourceRequest) -> Proposal:
    """The history's items, those that it has most often and most lately first."""
    if not need.pending.may_repeat:
        return _NOTHING
    steps, weights = need.pending.steps, defaultdict[int, float](float)
    for age, row in enumerate(reversed(steps.newest_rows(len(steps)))):
        if row >= 0:
            weights[row] += 1 + 2 / (1 + age / 4)
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    return Proposal(ranked, _quota(model, need, len(ranked)))


def co_occurring(model: Model, needs: Sequence[SourceRequest]) -> Iterator[Proposal]:
    """The items that occur with the newest items, by the live statistics: each one's best in turn.
    They leave a part of the quota to any neighbours that the bundle has."""
    assert model.ranking
    newest = np.full((len(needs), _NEWEST), -1)
    for steps, need in zip(newest, needs, strict=True):
        steps[: len(need.pending.steps)] = need.pending.steps.table[: -1 - _NEWEST : -1, ROW]
    related = model.ranking.plan.related
    lists = model.counts.neighbours(newest, related * 3 // 4).swapaxes(1, 2).reshape(len(needs), -1)
    spared = related // 4 if model.ranking.neighbours.size else 0
    for need, rows in zip(needs, lists.tolist(), strict=True):
        yield Proposal(rows, _quota(model, need) - spared)


@per_list
def neighbours(model: Model, need: SourceRequest) -> Proposal:
    """The newest items' neighbours in the bundle's own table: each one's best in turn."""
    assert model.ranking
    if not model.ranking.neighbours.size:
        return _NOTHING
    newest = [row for row in reversed(need.pending.steps.newest_rows(_NEWEST)) if row >= 0]
    lists = model.ranking.neighbours.take(model.vectors.proxies(np.array(newest, np.intp)), axis=0)
    rows = lists[:, : model.ranking.plan.related // 2].T.ravel().tolist()
    return Proposal(rows, _quota(model, need))


def _quota(model: Model, need: SourceRequest, repeatable: int = 0) -> int:
    """What is left of `RankerSpec.related`, which doubles if repeatable items would fill it."""
    assert model.ranking
    related, found = model.ranking.plan.related, need.found
    repeatable = repeatable or len(found.proposed.get("repeats", ()))
    taken = sum(found.added.values()) - found.added.get("intents", 0)
    return related * (1 + (repeatable > related)) - taken
