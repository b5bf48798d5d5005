"""What a ranker feature is given, and how it is declared.

No feature may depend on the other candidates, so that a filter or a boost changes no item's score.
Nor may one depend on padding. A long list comes in parts, so positions are those of `batch.rows`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from intently.bundle.bundle import Ranking
from intently.engine.batch import Batch
from intently.engine.model import Model
from intently.engine.padding import PaddedSteps
from intently.util.arrays import Floats


class Inputs(NamedTuple):
    model: Model
    ranking: Ranking
    batch: Batch
    steps: PaddedSteps
    """The L newest steps, which the ranker reads."""
    step_embeddings: Floats
    """[B, L, D]"""


Level = Literal["candidate", "pair"]
Write = Callable[[Floats, Inputs], None]


class Feature(NamedTuple):
    level: Level
    """A candidate's feature writes into [B, width, C]. A pair's relates each candidate to each
    step, and writes into [B, L, width, C], leaving padding at zero."""
    width: Callable[[Ranking], int]
    write: Write
    """Fills the feature's slice of a buffer of zeros."""


def feature(level: Level, width: int | Callable[[Ranking], int] = 1) -> Callable[[Write], Feature]:
    """Declare a function as a feature of so many channels."""
    return lambda write: Feature(level, width if callable(width) else lambda _: width, write)
