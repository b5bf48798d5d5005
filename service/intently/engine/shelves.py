"""Intent shelves: a history is clustered into its distinct interests, and each gets a list."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Final, NamedTuple

import msgspec
import numpy as np

from intently.catalogue.vectors import ItemVectors
from intently.engine.engine import Engine
from intently.engine.interests import Interest, diversify, interests_of
from intently.engine.labels import label_of
from intently.engine.pending import PendingList
from intently.engine.request import Request, ScoredItem
from intently.engine.rules.builder import Scored
from intently.engine.rules.variety import ON_TOPIC
from intently.util.arrays import Floats, Ints, unit
from intently.util.slices import pausing

# Round values, chosen by judgement.
_SAME_LIST: Final = 0.4
"""Two interests whose `_COMPARED` best candidates share this much have one shelf."""
_COMPARED: Final = 10
_TOPIC_SHARPNESS: Final = 3.0
"""A score falls by a factor of e for each third that its item's cosine with the interest falls."""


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


class ShelfPlan:
    """One user's shelves, before the candidates of their `lists` have been scored."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine, self._diversity = engine, request.options.diversity
        if self._diversity:  # It holds within each shelf.
            request = request._replace(options=request.options.model_copy(update={"diversity": 0}))
        self._whole = whole = engine.start(request)
        self._interests = interests_of(engine.model, whole.steps) or [Interest(whole.steps)]
        self.lists = list(map(self._list_for, self._interests))

    def finish(self, candidates: Sequence[Scored]) -> Shelves:
        """If no interest has anything eligible, one shelf has the user's best of what is."""
        engine, whole = self._engine, self._whole
        found = _shelves(engine, self._interests, self.lists, candidates)
        if not found and whole.steps:
            lists = [self._list_for(everything := Interest(whole.steps))]
            found = _shelves(engine, [everything], lists, engine.score(lists))
        return Shelves(found, whole.strategy)

    def _list_for(self, interest: Interest) -> PendingList:
        model, pending = self._engine.model, self._whole
        if interest.centre is not None:
            builder = pending.builder.fork(partial(_towards, model.vectors, interest.centre))
            pending = replace(pending, steps=interest.steps, builder=builder)
        if self._diversity:
            diversify(model, pending, self._diversity)
        return pending


def _cosines(vectors: ItemVectors, centre: Floats, rows: Ints) -> Floats:
    return np.asarray(unit(vectors.similarity_vectors(rows)) @ centre)


def _towards(vectors: ItemVectors, centre: Floats, rows: Ints, scores: Floats) -> Floats:
    """An adjustment that prefers the items which are like an interest."""
    return np.asarray(scores * np.exp(_TOPIC_SHARPNESS * (_cosines(vectors, centre, rows) - 1)))


def _shelves(
    engine: Engine,
    interests: Sequence[Interest],
    lists: Sequence[PendingList],
    candidates: Sequence[Scored],
) -> list[Shelf]:
    """Fill a shelf for each interest. One that would repeat an earlier shelf adds to its weight."""
    model, shown = engine.model, set[int]()
    kept: list[tuple[Shelf, set[int]]] = []
    for interest, pending, scored in pausing(zip(interests, lists, candidates, strict=True)):
        _, weight, centre = interest
        if (
            centre is not None
            and not (_cosines(model.vectors, centre, scored.rows) >= ON_TOPIC).any()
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


def _label(engine: Engine, interest: Interest, items: Sequence[ScoredItem]) -> str:
    if not (steps := interest.steps):
        return "Trending"
    rows = [engine.vocabulary.rows[item.item_id] for item in items]
    return label_of(steps[:0] if interest.centre is None else steps, rows, engine.model.index)
