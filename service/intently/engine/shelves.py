"""Intent shelves: a history is sorted into its distinct interests, and each gets a list."""

from itertools import combinations
from typing import Final, NamedTuple

import msgspec
import numpy as np

from intently.contract.arrays import Floats, unit
from intently.engine.asks import PERSONAL, Ask, Pick
from intently.engine.encoder import lay_out
from intently.engine.engine import Engine
from intently.engine.labels import label_of

_MOST: Final = 5
_ALIKE: Final = 0.15
"""Two groups of steps with this mean cosine between them are one interest."""
_OVERLAP: Final = 0.4
"""So are those whose lists share this much."""
_COMPARED: Final = 10
_HALF_LIFE_STEPS: Final = 15


class Shelf(msgspec.Struct):
    label: str
    weight: float
    items: list[Pick]


class Shelves(NamedTuple):
    shelves: list[Shelf]
    """The heaviest first."""
    strategy: str


def shelves(engine: Engine, ask: Ask) -> Shelves:
    whole = engine.draft(ask)
    if not whole.steps:
        ((picks, strategy),) = engine.finish([whole])
        return Shelves([Shelf("Trending", 1.0, picks)] if picks else [], strategy)
    steps = whole.steps[-engine.manifest.window :]
    attention = 0.5 ** (np.arange(len(steps))[::-1] / _HALF_LIFE_STEPS)
    traits = engine.stock.vectors.traits
    vectors = unit(lay_out([steps], len(steps), traits, engine.vocabulary)[2][0])
    groups = sorted(_interests(vectors), key=lambda group: -attention[group].sum())
    drafts = [
        whole.narrowed([steps[n] for n in group], unit(vectors[group].sum(axis=0)))
        for group in groups
    ]
    kept: list[tuple[Shelf, set[int]]] = []
    shown: set[int] = set()
    for group, draft, scored in zip(groups, drafts, engine.scored(drafts), strict=True):
        best = set(scored.rows[np.argsort(-scored.scores)[:_COMPARED]].tolist())
        label, weight = label_of(draft.steps, engine.stock), float(attention[group].sum())
        for shelf, its_best in kept:
            if label == shelf.label or len(best & its_best) > _OVERLAP * len(best):
                shelf.weight += weight
                break
        else:
            draft.take(scored, besides=shown)
            if picks := engine.finish([draft])[0].picks:
                shown |= engine.stock.with_variants(pick.item_id for pick in picks)
                kept.append((Shelf(label, weight, picks), best))
    found = sorted((shelf for shelf, _ in kept), key=lambda shelf: -shelf.weight)
    total = sum(shelf.weight for shelf in found)
    for number, shelf in enumerate(found):
        shelf.weight /= total
        for pick in shelf.items:
            pick.intent = number
    return Shelves(found, PERSONAL)


def _interests(vectors: Floats) -> list[list[int]]:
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
