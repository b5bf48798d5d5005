"""Intent shelves: a history is sorted into its distinct interests, and each gets a list."""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import Final, NamedTuple

import msgspec
import numpy as np

from intently.contract.arrays import Floats, unit
from intently.engine.asks import Ask, Pick
from intently.engine.engine import Engine
from intently.engine.labels import label_of
from intently.engine.padded import Padded
from intently.engine.rules import Draft, Scored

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


class _Interest(NamedTuple):
    draft: Draft
    weight: float


def shelves(engine: Engine, asks: Sequence[Ask]) -> list[Shelves]:
    wholes = list(map(engine.draft, asks))
    everyone = [_interests(engine, whole) for whole in wholes]
    scored = iter(engine.scored([interest.draft for own in everyone for interest in own]))
    return [
        Shelves(_filled(engine, own, list(islice(scored, len(own)))), whole.strategy)
        for whole, own in zip(wholes, everyone, strict=True)
    ]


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
    for (draft, weight), scored in zip(interests, candidates, strict=True):
        best = set(scored.rows[np.argsort(-scored.scores)[:_COMPARED]].tolist())
        label = label_of(draft.steps, engine.stock) if draft.steps else "Trending"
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
            pick.intent = None if pick.intent is None else number
    return found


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
