"""Changes that rules make to the scorer's scores."""

from collections.abc import Callable

from intently.search.index import LEVELS, Matches, relevance_level
from intently.util.arrays import Bools, Floats, Ints

Adjustment = Callable[[Ints, Floats], Floats]
"""Given candidates' rows and their scores, which it may overwrite, returns their new scores."""


def by_relevance(matches: Matches, rows: Ints, scores: Floats) -> Floats:
    """Each level of relevance doubles a score, and taste, in (0, 1], changes it by less."""
    level = relevance_level(matches.coverage_of(rows))
    adjusted: Floats = 2.0 ** (level - LEVELS) * (1 + scores**0.25) / 2
    return adjusted


def boosted(is_boosted: Bools, factor: float, rows: Ints, scores: Floats) -> Floats:
    scores[is_boosted[rows]] *= factor
    return scores
