"""Diversity: a greedy choice that gives each interest its share, and avoids near copies.

Places go to interests as seats go to parties in the Sainte-Laguë method, and near copies lose as in
maximal marginal relevance. Both are traded against the log of the score.
"""

from collections.abc import Callable, Iterator
from typing import Final

import numpy as np

from intently.util.arrays import Floats, Ints, unit
from intently.util.slices import pausing

ON_TOPIC: Final = 0.3
"""An item is of an interest if it has this cosine with it. The nearest had at least 0.42 without a
filter, on the demo and on Beauty, and at most 0.21 on the demo under a filter for another
department."""
# Round values, chosen by judgement.
_OTHER_SHARE: Final = 0.02
"""The share of the items that are of no interest."""
_SHARES_WEIGHT, _COPIES_WEIGHT = 4, 3


class Variety:
    """The choice for one list, which may take its candidates in several rounds."""

    def __init__(
        self, strength: float, vectors_of: Callable[[Ints], Floats], centres: Floats, shares: Floats
    ) -> None:
        """`centres` [interests, D] are unit vectors, and `shares` say what each should get."""
        self._strength, self._vectors_of, self._centres = strength, vectors_of, centres
        self._shares, self._places = np.append(shares, _OTHER_SHARE), np.zeros(len(shares) + 1)
        self.shown: list[Floats] = []
        """The unit vectors of the items that are on the page, whose near copies lose."""

    def choose(self, rows: Ints, scores: Floats, admit: Callable[[int], bool]) -> Iterator[int]:
        """Yield the candidates' positions, one choice after another."""
        strength, vectors = self._strength, unit(self._vectors_of(rows))
        cosines = np.pad(vectors @ self._centres.T, [(0, 0), (0, 1)], constant_values=ON_TOPIC)
        interests, values = cosines.argmax(axis=1), np.log(scores.clip(1e-300))
        # The model favours the newest interest, so each one's best is first lifted towards the top.
        behind = np.full(len(self._shares), np.inf)
        np.minimum.at(behind, interests, values.max(initial=-np.inf) - values)
        behind[-1] = 0
        values += min(2 * strength, 1) * behind[interests]
        closest = np.zeros(len(rows))
        for vector in pausing(self.shown):
            np.maximum(closest, vectors @ vector, out=closest)
        for _ in pausing(range(len(rows))):
            claims = _SHARES_WEIGHT * np.log(self._shares / (self._places + 0.5))
            best = int(
                (values + strength * (claims[interests] - _COPIES_WEIGHT * closest)).argmax()
            )
            values[best] = -np.inf
            if admit(best):
                self._places[interests[best]] += 1
                self.shown.append(vectors[best])
                np.maximum(closest, vectors @ vectors[best], out=closest)
                yield best
