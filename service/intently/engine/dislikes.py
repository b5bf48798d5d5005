"""Lowering the look-alikes of what a user has disliked, rated low or returned."""

from functools import partial
from typing import Final

import numpy as np

from intently.catalogue.vectors import ItemVectors
from intently.domain.history import History
from intently.engine.model import Model
from intently.engine.rules.adjustments import Adjustment
from intently.engine.rules.hiding import hidden_items
from intently.util.arrays import Floats, Ints, unit

_NEWEST: Final = 200
"""How many of a user's newest events are weighed."""
_SHARPNESS: Final = 4
"""An item vouches for another, or against it, by this power of their cosine."""
_PRIOR: Final = 0.3
"""What vouches for any item."""
_POWER: Final = 3


def for_dislikes(model: Model, history: History) -> list[Adjustment]:
    """The adjustment for a user's dislikes, if there are any. A model of format 1 gives the lists
    that it always did."""
    if not (history.hides or history.rated_low) or model.manifest.format == 1:
        return []
    rows = model.vocabulary.rows
    disliked = {*history.rated_low, *hidden_items(history, model.index.catalogue)}
    recent = {event.item_id for event in history.events[-_NEWEST:] if event.item_id in rows}
    if not (against := sorted(rows[item_id] for item_id in recent & disliked)):
        return []
    liked = recent.intersection(event.item_id for event in history.interests) - disliked
    judged = np.array([*against, *sorted(rows[item_id] for item_id in liked)])
    return [partial(_lowered, model.vectors, judged, len(against))]


def _lowered(
    vectors: ItemVectors, judged: Ints, disliked: int, rows: Ints, scores: Floats
) -> Floats:
    """Scale each score by the share of its look-alikes that the user liked. The first `disliked` of
    the `judged` items are those that they did not."""
    cosines = unit(vectors.similarity_vectors(judged)) @ unit(vectors.similarity_vectors(rows)).T
    votes = cosines.clip(0) ** _SHARPNESS
    liked = (_PRIOR + votes[disliked:].sum(axis=0)) / (_PRIOR + votes.sum(axis=0))
    return np.asarray(scores * liked**_POWER)
