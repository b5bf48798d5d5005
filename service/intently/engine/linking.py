"""Finding a list's candidates among the neighbours of its steps."""

import threading

import numpy as np

from intently.util.arrays import Ints


def linked(neighbours: Ints, candidates: Ints, items: int, blank: int = 0) -> tuple[Ints, ...]:
    """Where `neighbours` [B, L, M] are among `candidates` [B, C], which are rows below `items`, or
    `blank`. Returns the list, the step, the neighbour's place and the candidate's, for each hit.
    Of equal candidates, only the last is found."""
    places = np.arange(1, candidates.shape[1] + 1, dtype=np.int32)
    place_of, hits = _scratch.places(items), np.empty(neighbours.shape, np.int32)
    for user, rows in enumerate(candidates.astype(np.intp)):
        place_of[rows] = places
        place_of[blank] = 0
        place_of.take(neighbours[user], out=hits[user], mode="wrap")
        place_of[rows] = 0
    found = np.flatnonzero(hits > 0)
    lenders, cells = np.divmod(found, neighbours.shape[2])
    return *np.divmod(lenders, neighbours.shape[1]), cells, hits.take(found) - 1


class _Scratch(threading.local):
    """Each row's place among one list's candidates, from 1, and 0 between uses. It is kept, since
    clearing a new one for each call would take time in proportion to the catalogue."""

    _places: Ints = np.zeros(0, np.int32)

    def places(self, items: int) -> Ints:
        if len(self._places) <= items:  # The last is that of row -1.
            self._places = np.zeros(items + items // 8 + 1, np.int32)
        return self._places


_scratch = _Scratch()
