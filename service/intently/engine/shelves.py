"""Intent shelves: a history is sorted into its distinct interests, and each gets a list."""

from collections.abc import Sequence
from itertools import combinations
from typing import Final, NamedTuple

import msgspec
import numpy as np

from intently.engine.asks import Ask, Pick
from intently.engine.engine import Engine
from intently.engine.labels import label_of
from intently.engine.padded import Padded
from intently.engine.rules import Draft, Scored
from intently.util.arrays import Floats, unit
from intently.util.slices import pausing

_MOST: Final = 5
_ALIKE: Final = 0.15
"""Two groups of steps with this mean cosine between them are one interest."""
_OVERLAP: Final = 0.4
"""So are those whose lists share this much."""
_COMPARED: Final = 10
_ON_TOPIC: Final = 0.3
"""An interest has something eligible if a candidate has this cosine with it. The nearest had at
least 0.42 without a filter, on the demo and on Beauty, and at most 0.21 on the demo under a filter
for another department."""
_HALF_LIFE_STEPS: Final = 15


class Shelf(msgspec.Struct):
    label: str
    weight: float
    items: list[Pick]


class Shelves(NamedTuple):
    shelves: list[Shelf]
    """The heaviest first."""
    strategy: str

    @property
    def item_count(self) -> int:
        return sum(len(shelf.items) for shelf in self.shelves)


class _Interest(NamedTuple):
    draft: Draft
    weight: float


class ShelfPlan:
    """One user's shelves, before the candidates of their `drafts` have been scored."""

    def __init__(self, engine: Engine, ask: Ask) -> None:
        self._engine, self._whole = engine, engine.draft(ask)
        self._interests = _interests(engine, self._whole)
        self.drafts = [interest.draft for interest in self._interests]

    def finish(self, candidates: Sequence[Scored]) -> Shelves:
        """If no interest has anything eligible, one shelf has the user's best of what is."""
        engine, whole = self._engine, self._whole
        found = _filled(engine, self._interests, candidates)
        if not found and whole.steps:
            found = _filled(engine, [_Interest(whole, 1)], engine.scored([whole]))
        return Shelves(found, whole.strategy)


def shelves(engine: Engine, asks: Sequence[Ask]) -> list[Shelves]:
    plans = (ShelfPlan(engine, ask) for ask in asks)
    return [plan.finish(engine.scored(plan.drafts)) for plan in plans]


def _interests(engine: Engine, whole: Draft) -> list[_Interest]:
    """The heaviest first."""
    if not (steps := whole.steps[-engine.manifest.window :]):
        return [_Interest(whole, 1)]
    attention = 0.5 ** (np.arange(len(steps))[::-1] / _HALF_LIFE_STEPS)
    padded = Padded.of([steps], len(steps), engine.vocabulary)
    vectors = unit(padded.vectors(engine.stock.vectors.traits)[0])
    found = [
        _Interest(
            whole.narrowed([steps[n] for n in group], unit(vectors[group].sum(axis=0))),
            float(attention[group].sum()),
        )
        for group in _groups(vectors)
    ]
    return sorted(found, key=lambda interest: -interest.weight)


def _filled(
    engine: Engine, interests: Sequence[_Interest], candidates: Sequence[Scored]
) -> list[Shelf]:
    kept: list[tuple[Shelf, set[int]]] = []
    shown: set[int] = set()
    for (draft, weight), scored in pausing(zip(interests, candidates, strict=True)):
        if draft.topic is not None and draft.likeness(scored.rows).max(initial=0) < _ON_TOPIC:
            continue
        best = set(scored.rows[np.argsort(-scored.scores)[:_COMPARED]].tolist())
        same = next((s for s, its in kept if len(best & its) > _OVERLAP * len(best)), None)
        if not same:
            draft.take(scored, besides=shown)
            if not (picks := engine.finish([draft])[0].picks):
                continue
            label = _label(engine, draft, picks)
            same = next((shelf for shelf, _ in kept if shelf.label == label), None)
        if same:
            same.weight += weight
        else:
            shown |= engine.stock.with_variants(pick.item_id for pick in picks)
            kept.append((Shelf(label, weight, picks), best))
    found = sorted((shelf for shelf, _ in kept), key=lambda shelf: -shelf.weight)
    total = sum(shelf.weight for shelf in found)
    for number, shelf in enumerate(found):
        shelf.weight /= total
        for pick in shelf.items:
            pick.intent = None if pick.intent is None else number
    return found


def _label(engine: Engine, draft: Draft, picks: Sequence[Pick]) -> str:
    if not draft.steps:
        return "Trending"
    rows = [engine.vocabulary.rows[pick.item_id] for pick in picks]
    return label_of([] if draft.topic is None else draft.steps, rows, engine.stock)


def _groups(vectors: Floats) -> list[list[int]]:
    """Positions of steps. As with the model's intents, the first anchor is the newest step and
    each next one is the least like those. Groups that turn out alike are joined."""
    to_anchors = vectors @ vectors[-1:].T
    while to_anchors.shape[1] < _MOST and (covered := to_anchors.max(axis=1)).min() < 2 * _ALIKE:
        to_anchors = np.column_stack([to_anchors, vectors @ vectors[covered.argmin()]])
    nearest = to_anchors.argmax(axis=1)
    groups = [np.flatnonzero(nearest == anchor).tolist() for anchor in set(nearest.tolist())]
    while len(groups) > 1:
        means = np.array([vectors[group].mean(axis=0) for group in groups])
        likeness = means @ means.T
        one, other = max(combinations(range(len(groups)), 2), key=likeness.__getitem__)
        if likeness[one, other] < _ALIKE:
            break
        groups[one] = sorted(groups[one] + groups.pop(other))
    return groups
