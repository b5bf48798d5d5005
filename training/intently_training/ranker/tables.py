"""The tables that the engine makes the ranker's features from."""

from typing import Final

import numpy as np
import polars as pl

from intently.bundle.bundle import Ranking
from intently.bundle.manifest import RankerSpec
from intently.config.training import Config
from intently.engine.features import FEATURES
from intently.engine.sources import RANKER_SOURCES
from intently.util.arrays import Floats, Ints
from intently_training.data.items import TrainingItems
from intently_training.data.neighbours import neighbours, text_links
from intently_training.data.sequences import Sequences

_HALF_LIVES_DAYS: Final = (np.inf, 30, 7, 1.5)
"""The half-lives of the popularity features, in days. Chosen by judgement."""
_HALF_LIVES_STEPS: Final = (0.7, 3)
"""Half-lives in steps from a history's end, which work in a log without times. Chosen by
judgement."""


class RankingTables:
    """Builds the popularity, neighbour and text tables. The text tables are computed once, and the
    others at each call, from the events given."""

    def __init__(self, config: Config, training_items: TrainingItems) -> None:
        self._config, self._catalogue = config.ranker, training_items
        uses_text = config.model.text != "none" and config.ranker.pairs
        content = training_items.content if uses_text else None
        nothing = np.empty((len(training_items), 0), np.int32)
        self._text = content.vectors if content else nothing.astype(np.int8)
        self._text_links = text_links(content) if content else None
        self._groups = training_items.groups() if content else nothing

    def __call__(self, sequences: Sequences, log: pl.DataFrame) -> Ranking:
        items, config = len(self._catalogue), self._config
        by_time = self._catalogue.decayed_counts(log, _HALF_LIVES_DAYS)
        by_order = [sequences.counts(items, steps) for steps in _HALF_LIVES_STEPS]
        counts = np.log1p(np.stack([*by_time, *by_order], axis=1))
        rows, links = neighbours(sequences, items, self._text_links, config.neighbours)
        return Ranking(
            plan=RankerSpec(
                sources=tuple(RANKER_SOURCES),
                features=tuple(FEATURES),
                **config.model_dump(include=set(RankerSpec.model_fields)),
            ),
            text=self._text,
            groups=self._groups,
            rarities=_group_idf(self._groups),
            counts=(counts - counts.mean(axis=0)) / 2,
            neighbours=rows,
            links=links,
        )


def _group_idf(groups: Ints) -> Floats:
    """[items, G] The IDF of each item's groups, scaled to 0..1; 0 where it has no group."""
    sizes = np.array([np.bincount(column)[column] for column in groups.T]).reshape(groups.T.shape).T
    idf = (groups > 0) * (1 - np.log(sizes) / np.log(len(groups)))
    return np.ascontiguousarray(idf, np.float32)
