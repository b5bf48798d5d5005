"""Intent shelves: a history is clustered into its distinct interests, and each gets a list."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Final, NamedTuple

import msgspec
import numpy as np

from intently.catalogue.vectors import ItemVectors
from intently.engine.engine import Engine
from intently.engine.labels import label_of
from intently.engine.padding import PaddedSteps
from intently.engine.pending import PendingList
from intently.engine.request import Request, ScoredItem
from intently.engine.rules.builder import Scored
from intently.util.arrays import Floats, Ints, unit
from intently.util.slices import pausing

# Unless its note says otherwise, each of these is a round value chosen by judgement.
_MOST_SHELVES: Final = 5
_SAME_INTEREST: Final = 0.15
"""Two clusters of steps with this mean cosine between them are one interest."""
_SAME_LIST: Final = 0.4
"""So are two whose `_COMPARED` best candidates share this much."""
_COMPARED: Final = 10
_ON_TOPIC: Final = 0.3
"""An interest has something eligible if a candidate has this cosine with it. The nearest had at
least 0.42 without a filter, on the demo and on Beauty, and at most 0.21 on the demo under a filter
for another department."""
_TOPIC_SHARPNESS: Final = 3.0
"""A score falls by a factor of e for each third that its item's cosine with the interest falls."""
_HALF_LIFE_STEPS: Final = 15
"""A step's part in its interest's weight is halved this many steps later."""


class Shelf(msgspec.Struct):
    label: str
    weight: float
    items: list[ScoredItem]


class Shelves(NamedTuple):
    shelves: list[Shelf]
    """The heaviest first."""
    strategy: str

    @property
    def item_count(self) -> int:
        return sum(len(shelf.items) for shelf in self.shelves)


class _Interest(NamedTuple):
    pending: PendingList
    weight: float = 1
    centre: Floats | None = None
    """The unit mean of its steps' similarity vectors. None if it stands for the whole history."""


class ShelfPlan:
    """One user's shelves, before the candidates of their `lists` have been scored."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine, self._whole = engine, engine.start(request)
        self._interests = _interests(engine, self._whole)
        self.lists = [interest.pending for interest in self._interests]

    def finish(self, candidates: Sequence[Scored]) -> Shelves:
        """If no interest has anything eligible, one shelf has the user's best of what is."""
        engine, whole = self._engine, self._whole
        found = _shelves(engine, self._interests, candidates)
        if not found and whole.steps:
            found = _shelves(engine, [_Interest(whole)], engine.score([whole]))
        return Shelves(found, whole.strategy)


def _interests(engine: Engine, whole: PendingList) -> list[_Interest]:
    """A list for each cluster of the history's steps, the heaviest first."""
    model = engine.model
    if not (steps := whole.steps[-model.manifest.window :]):
        return [_Interest(whole)]
    attention = 0.5 ** (np.arange(len(steps))[::-1] / _HALF_LIFE_STEPS)
    padded = PaddedSteps.of([steps], len(steps), model.vocabulary.text_index)
    vectors, found = unit(padded.vectors(model.vectors.similarity_vectors)[0]), []
    for cluster in _clusters(vectors):
        centre = unit(vectors[cluster].sum(axis=0))
        builder = whole.builder.fork(partial(_towards, model.vectors, centre))
        pending = replace(whole, steps=steps[cluster], builder=builder)
        found.append(_Interest(pending, float(attention[cluster].sum()), centre))
    return sorted(found, key=lambda interest: -interest.weight)


def _cosines(vectors: ItemVectors, centre: Floats, rows: Ints) -> Floats:
    return np.asarray(unit(vectors.similarity_vectors(rows)) @ centre)


def _towards(vectors: ItemVectors, centre: Floats, rows: Ints, scores: Floats) -> Floats:
    """An adjustment that prefers the items which are like an interest."""
    return np.asarray(scores * np.exp(_TOPIC_SHARPNESS * (_cosines(vectors, centre, rows) - 1)))


def _shelves(
    engine: Engine, interests: Sequence[_Interest], candidates: Sequence[Scored]
) -> list[Shelf]:
    """Fill a shelf for each interest. One that would repeat an earlier shelf adds to its weight."""
    model, shown = engine.model, set[int]()
    kept: list[tuple[Shelf, set[int]]] = []
    for interest, scored in pausing(zip(interests, candidates, strict=True)):
        pending, weight, centre = interest
        if (
            centre is not None
            and not (_cosines(model.vectors, centre, scored.rows) >= _ON_TOPIC).any()
        ):
            continue
        best = set(scored.rows[np.argsort(-scored.scores)[:_COMPARED]].tolist())
        same = next(
            (shelf for shelf, top in kept if len(best & top) > _SAME_LIST * len(best)), None
        )
        if not same:
            pending.builder.take(scored, besides=shown)
            if not (items := engine.finish([pending])[0].items):
                continue
            label = _label(engine, interest, items)
            same = next((shelf for shelf, _ in kept if shelf.label == label), None)
        if same:
            same.weight += weight
        else:
            shown |= model.index.rows_with_variants(item.item_id for item in items)
            kept.append((Shelf(label, weight, items), best))
    found = sorted((shelf for shelf, _ in kept), key=lambda shelf: -shelf.weight)
    total = sum(shelf.weight for shelf in found)
    for number, shelf in enumerate(found):
        shelf.weight /= total
        for item in shelf.items:
            item.intent = None if item.intent is None else number
    return found


def _label(engine: Engine, interest: _Interest, items: Sequence[ScoredItem]) -> str:
    if not (steps := interest.pending.steps):
        return "Trending"
    rows = [engine.vocabulary.rows[item.item_id] for item in items]
    return label_of(steps[:0] if interest.centre is None else steps, rows, engine.model.index)


def _clusters(vectors: Floats) -> list[list[int]]:
    """The positions of each cluster's steps, by farthest-point clustering: the first anchor is the
    newest step, and each next one is the least like those. Alike clusters are then merged."""
    to_anchors = vectors @ vectors[-1:].T
    while to_anchors.shape[1] < _MOST_SHELVES:
        if (covered := to_anchors.max(axis=1)).min() >= 2 * _SAME_INTEREST:
            break
        to_anchors = np.column_stack([to_anchors, vectors @ vectors[covered.argmin()]])
    nearest = to_anchors.argmax(axis=1)
    clusters = [np.flatnonzero(nearest == anchor).tolist() for anchor in set(nearest.tolist())]
    while len(clusters) > 1:
        means = np.array([vectors[cluster].mean(axis=0) for cluster in clusters])
        cosines = means @ means.T
        one, other = max(combinations(range(len(clusters)), 2), key=cosines.__getitem__)
        if cosines[one, other] < _SAME_INTEREST:
            break
        clusters[one] = sorted(clusters[one] + clusters.pop(other))
    return clusters
