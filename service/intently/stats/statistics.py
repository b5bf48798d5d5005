"""Item statistics that any number of models can share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intently.util.arrays import Floats


class Statistics(NamedTuple):
    """Each item's share of recent interest, as the last training counted it."""

    item_ids: Sequence[str]
    trending: Floats
    """[items] Always above 0."""

    def trending_of(self, item_ids: Sequence[str]) -> Floats:
        """The shares of these items. One that was not counted has the lowest."""
        if item_ids is self.item_ids:
            return self.trending
        shares, lowest = dict(zip(self.item_ids, self.trending, strict=True)), self.trending.min()
        return np.array([shares.get(item_id, lowest) for item_id in item_ids], np.float32)
