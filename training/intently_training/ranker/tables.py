"""The tables that the engine makes the ranker's features from."""

from collections.abc import Set
from typing import Final

import numpy as np

from intently.bundle.bundle import Ranking
from intently.bundle.manifest import RankerSpec
from intently.config.training import Config
from intently.engine.features import FEATURES
from intently.engine.sources import RANKER_SOURCES
from intently.util.arrays import Floats, Ints
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Sequences

_HALF_LIVES_STEPS: Final = (np.inf, 3)
"""The half-lives of the counts at training, in steps from a history's end. Chosen by judgement."""


def ranking_of(
    config: Config, training_items: TrainingItems, sequences: Sequences, unused: Set[str]
) -> Ranking:
    """The tables for a retriever that has trained on `sequences`, with all the sources and features
    but the `unused` ones."""
    items, uses_text = len(training_items), config.model.text != "none" and config.ranker.pairs
    content = training_items.content if uses_text else None
    nothing = np.empty((items, 0), np.int32)
    groups = training_items.groups if content else nothing
    rows, cosines = (
        training_items.text_neighbours(config.ranker.neighbours) if content else (nothing, nothing)
    )
    counts = np.log1p(np.stack([sequences.counts(items, n) for n in _HALF_LIVES_STEPS], axis=1))
    return Ranking(
        plan=RankerSpec(
            sources=tuple(name for name in RANKER_SOURCES if name not in unused),
            features=tuple(name for name in FEATURES if name not in unused),
            **config.ranker.model_dump(include=set(RankerSpec.model_fields)),
        ),
        text=content.vectors if content else nothing.astype(np.int8),
        groups=groups,
        rarities=_group_idf(groups),
        counts=(counts - counts.mean(axis=0)) / 2,
        neighbours=rows,
        links=cosines[..., None][..., : 1 if content else 0].astype(np.float16),
    )


def _group_idf(groups: Ints) -> Floats:
    """[items, G] The IDF of each item's groups, scaled to 0..1; 0 where it has no group."""
    sizes = np.array([np.bincount(column)[column] for column in groups.T]).reshape(groups.T.shape).T
    idf = (groups > 0) * (1 - np.log(sizes) / np.log(len(groups)))
    return np.ascontiguousarray(idf, np.float32)
