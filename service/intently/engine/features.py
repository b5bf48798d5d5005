"""The ranker's inputs. Training calls this too, so they are defined once.

B users, L steps padded on the left, C candidates:

    logits      [B, C]        the retriever's
    own         [B, F, C]     the candidate by itself, and against the whole history
    pairs       [B, L, P, C]  the candidate against each step; zero at padding
    context     [B, L, 2]     each step's kind, and the longest pause since it
    real        [B, L]

and, for SESRec's interests:

    items       [B, L, D]
    words       [B, L, WORDS] a query's words, as classes from 1
    candidates  [B, C, D]
"""

import zlib
from typing import Any, Final

import numpy as np

from intently.contract.arrays import Floats, Ints
from intently.contract.bundle import Bundle, Ranking
from intently.contract.history import QUERY
from intently.contract.text import words
from intently.engine.encoder import lay_out
from intently.engine.shortlist import Shortlists

WORD_CLASSES: Final = 4096
WORDS: Final = 6


class Features:
    def __init__(self, bundle: Bundle, ranking: Ranking) -> None:
        self._ranking, self._vocabulary = ranking, bundle.vocabulary
        self._width = bundle.vectors.shape[1]

    def __call__(self, lists: Shortlists) -> dict[str, Any]:
        ranking, width = self._ranking, self._width
        newest = [steps[-ranking.plan.steps :] for steps in lists.histories]
        numbers, real, steps = lay_out(newest, ranking.plan.steps, ranking.traits, self._vocabulary)
        steps *= real[..., None]
        rows = np.where(real, numbers[..., 0], QUERY)
        candidates = ranking.traits[lists.rows]
        keys, text = candidates[..., :width].swapaxes(1, 2), candidates[..., width:].swapaxes(1, 2)

        likeness = np.stack([steps[..., :width] @ keys, steps[..., width:] @ text], axis=2)
        grouped = (
            ranking.groups[rows][..., None] == ranking.groups[lists.rows].swapaxes(1, 2)[:, None]
        )
        rarity = ranking.rarities[rows] * (rows != QUERY)[..., None]
        pairs = np.concatenate(
            [
                likeness,
                np.square(np.square(likeness)),  # Tells "nearly the same" from "related".
                rows[..., None, None] == lists.rows[:, None, None],
                grouped * rarity[..., None],
                self._links(rows, lists),
            ],
            axis=2,
        )

        best = lists.by_intent.max(axis=1)
        pauses = np.zeros_like(rows)
        pauses[:, -2::-1] = np.maximum.accumulate(numbers[:, :0:-1, 2], axis=1)
        inputs = {
            "logits": best,
            "own": self._own(lists, best),
            "pairs": pairs,
            "context": np.stack([numbers[..., 1], pauses], axis=-1),
            "real": real,
        }
        if ranking.plan.interests:
            classes = np.zeros((*real.shape, WORDS), np.int64)
            for user, position in np.argwhere(numbers[..., 0] == QUERY):
                own = words(newest[user][position - real.shape[1]].event.query)[:WORDS]
                classes[user, position, : len(own)] = [_word_class(word) for word in own]
            inputs["items"], inputs["words"] = steps[..., :width], classes
            inputs["candidates"] = candidates[..., :width]
        return inputs

    def _own(self, lists: Shortlists, best: Floats) -> Floats:
        counts, by_intent = self._ranking.counts[lists.rows], lists.by_intent
        own = np.empty((len(best), 5 + counts.shape[-1], best.shape[1]), np.float32)
        own[:, 0] = (best - best.max(axis=1, keepdims=True)) / 3
        own[:, 1] = best / 5 - 1
        own[:, 2] = (by_intent[:, 0] - best) / 3
        own[:, 3] = (by_intent.min(axis=1) - best) / 3
        own[:, 4] = np.log([[len(steps)] for steps in lists.histories]) / 2 - 1
        own[:, 5:] = np.swapaxes(counts, 1, 2)
        return own

    def _links(self, rows: Ints, lists: Shortlists) -> Floats:
        """[B, L, links, C] Zero where a candidate is not among a step's neighbours."""
        neighbours, links = self._ranking.neighbours, self._ranking.links
        found = np.zeros((*rows.shape, links.shape[-1], lists.rows.shape[1]), np.float32)
        place = np.zeros(len(neighbours) + 1, np.int32)  # Of each row among the candidates, from 1.
        for user, own in enumerate(rows):
            candidates = lists.rows[user][lists.valid[user]]
            place[candidates] = np.arange(1, len(candidates) + 1)
            places = place[neighbours[own]]
            places[own == QUERY] = 0
            step, neighbour = places.nonzero()
            found[user, step, :, places[step, neighbour] - 1] = links[own[step], neighbour]
            place[candidates] = 0
        return found


def _word_class(word: str) -> int:
    return 1 + zlib.crc32(word.encode()) % (WORD_CLASSES - 1)
