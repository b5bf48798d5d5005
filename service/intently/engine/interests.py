"""A history's distinct interests, which shelves and diverse lists are made for."""

from itertools import combinations
from typing import Final, NamedTuple

import numpy as np

from intently.bundle.steps import ROW, Steps
from intently.engine.model import Model
from intently.engine.padding import PaddedSteps
from intently.engine.pending import PendingList
from intently.engine.rules.variety import Variety
from intently.util.arrays import Floats, unit

# Round values, chosen by judgement.
_MOST_INTERESTS: Final = 5
_SAME_INTEREST: Final = 0.15
"""Two clusters of steps with this mean cosine between them are one interest."""
_HALF_LIFE_STEPS: Final = 15
"""A step's part in its interest's weight is halved this many steps later."""


class Interest(NamedTuple):
    steps: Steps
    weight: float = 1
    centre: Floats | None = None
    """The unit mean of its steps' similarity vectors. None if it stands for the whole history."""


def interests_of(model: Model, steps: Steps) -> list[Interest]:
    """An interest for each cluster of the newest steps, the heaviest first."""
    if not (steps := steps[-model.manifest.window :]):
        return []
    attention = 0.5 ** (np.arange(len(steps))[::-1] / _HALF_LIFE_STEPS)
    padded = PaddedSteps.of([steps], len(steps), model.vocabulary.text_index)
    vectors = unit(padded.vectors(model.vectors.similarity_vectors)[0])
    found = (
        Interest(
            steps[cluster], float(attention[cluster].sum()), unit(vectors[cluster].sum(axis=0))
        )
        for cluster in _clusters(vectors)
    )
    return sorted(found, key=lambda interest: -interest.weight)


def diversify(model: Model, pending: PendingList, strength: float) -> None:
    """Make a list avoid near copies, of a basket's items too. A personal one also gets candidates
    for each of the user's interests, and shares its places among them."""
    is_personal = pending.request.kind == "recommendations"
    interests = interests_of(model, pending.steps) if is_personal else []
    if len(interests) > 1:
        pending.interests = [interest.steps for interest in interests]
        pending.sources += ("interests",)
    vectors_of = model.vectors.similarity_vectors
    centres = np.array([interest.centre for interest in interests], np.float32)
    weights = np.array([interest.weight for interest in interests])
    centres = centres.reshape(len(interests), vectors_of(np.zeros(1, np.intp)).size)
    pending.builder.variety = Variety(strength, vectors_of, centres, weights / weights.sum())
    if pending.scorer == "together":
        pending.builder.variety.shown += list(unit(vectors_of(pending.steps.table[:, ROW])))


def _clusters(vectors: Floats) -> list[list[int]]:
    """The positions of each cluster's steps, by farthest-point clustering: the first anchor is the
    newest step, and each next one is the least like those. Alike clusters are then merged."""
    to_anchors = vectors @ vectors[-1:].T
    while to_anchors.shape[1] < _MOST_INTERESTS:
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
