"""The ranker's inputs. Training calls this too, so they are defined once.

No feature depends on the other candidates, so a filter or a boost changes no item's score.
Nor does any depend on padding. B users, L steps padded on the left, C candidates:

    logits      [B, C]        the retriever's
    own         [B, F, C]     the candidate by itself, and against the whole history
    pairs       [B, L, P, C]  the candidate against each step; zero at padding
    matches     [B, L, C]     how much of each step's query the candidate's words cover
    context     [B, L, 2]     each step's kind, and the longest pause since it
    real        [B, L]

and, for SESRec's interests:

    items       [B, L, D]
    words       [B, L, WORDS] a query's words, as classes from 1
    candidates  [B, C, D]
"""

import math
import threading
import zlib
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from intently.bundle.bundle import Ranking
from intently.bundle.vocabulary import QUERY, Step
from intently.domain.events import DAY
from intently.engine.padded import Padded
from intently.engine.shortlist import Shortlists
from intently.engine.stock import Stock
from intently.search.text import words
from intently.util.arrays import BYTE_SCALE, Bools, Floats, Ints

WORD_CLASSES: Final = 4096
WORDS: Final = 6
REPEAT_FEATURES: Final = 4


class _Places(threading.local):
    """Each row's place among one user's candidates, from 1, and 0 between uses. Kept, since
    clearing one for each call would take time in proportion to the catalogue."""

    def __init__(self, items: int) -> None:
        self.of_row = np.zeros(items + 2, np.int32)  # The last two are for the kinds of padding.


class Features:
    def __init__(self, stock: Stock, ranking: Ranking) -> None:
        self._vectors, self._vocabulary, self._ranking = stock.vectors, stock.vocabulary, ranking
        self._places = _Places(len(ranking.links))

    def __call__(self, lists: Shortlists) -> dict[str, Any]:
        steps = lists.steps.newest(self._ranking.plan.steps)
        items, best = steps.vectors(self._vectors.keys), lists.by_intent.max(axis=1)
        context = steps.context.copy()
        context[:, -1, 1] = 0
        context[:, -2::-1, 1] = np.maximum.accumulate(steps.context[:, :0:-1, 1], axis=1)
        matches = np.zeros((*steps.rows.shape, best.shape[1]), np.float32)
        for place, (query, _) in steps.queries.items():
            found = self._vocabulary.lexicon.search(query)
            matches[place] = found.coverage_of(lists.rows[place[0]])
        inputs = {
            "logits": best,
            "own": self._own(lists, best),
            "pairs": self._pairs(lists, steps, items),
            "matches": matches,
            "context": context,
            "real": steps.real,
        }
        if self._ranking.plan.interests:
            classes = np.zeros((*steps.rows.shape, WORDS), np.int64)
            for place, (query, _) in steps.queries.items():
                own = words(query)[:WORDS]
                classes[place][: len(own)] = [_word_class(word) for word in own]
            inputs |= {"items": items, "words": classes, "candidates": lists.keys}
        return inputs

    def _own(self, lists: Shortlists, best: Floats) -> Floats:
        counts, by_intent = self._vectors.counts(lists.rows), lists.by_intent
        shape = len(best), 4 + counts.shape[-1] + REPEAT_FEATURES, best.shape[1]
        own = np.zeros(shape, np.float32)
        own[:, 0] = best / 5 - 1
        own[:, 1] = (by_intent[:, 0] - best) / 3
        own[:, 2] = (by_intent.min(axis=1) - best) / 3
        own[:, 3] = [[math.log(len(steps)) / 2 - 1] for steps in lists.histories]
        own[:, 4:-REPEAT_FEATURES] = counts.swapaxes(1, 2)
        for user in lists.repeaters:
            own[user, -REPEAT_FEATURES:] = _repeats(lists.histories[user], lists.rows[user])
        return own

    def _pairs(self, lists: Shortlists, steps: Padded, items: Floats) -> Floats:
        """Each part is written in place, as copying would take longer than working it out."""
        vectors, ranking = self._vectors, self._ranking
        ways = ranking.groups.shape[1]
        shape = *steps.rows.shape, 5 + ways + ranking.links.shape[-1], lists.rows.shape[1]
        pairs = np.zeros(shape, np.float32)
        is_item = steps.rows != QUERY

        text = steps.vectors(vectors.text) / BYTE_SCALE**2
        np.matmul(items, lists.keys.swapaxes(1, 2), out=pairs[:, :, 0])
        np.matmul(text, vectors.text(lists.rows).astype("f").swapaxes(1, 2), out=pairs[:, :, 1])
        # The fourth power tells "nearly the same" from "related".
        np.square(np.square(pairs[:, :, :2]), out=pairs[:, :, 2:4])
        for user in lists.repeaters:
            pairs[user, :, 4] = steps.rows[user, :, None] == lists.rows[user]

        twins, their_twins = vectors.twins(steps.rows), vectors.twins(lists.rows)
        theirs = ranking.groups.take(their_twins, axis=0).swapaxes(1, 2).copy()
        grouped = ranking.groups.take(twins, axis=0)[..., None] == theirs[:, None]
        rarity = ranking.rarities.take(twins, axis=0) * is_item[..., None]
        np.multiply(grouped, rarity[..., None], out=pairs[:, :, 5 : 5 + ways])

        their_twins[lists.rows < 0] = len(ranking.links)
        self._link(pairs[:, :, 5 + ways :], twins, is_item, their_twins)
        return pairs

    def _link(self, out: Floats, rows: Ints, is_item: Bools, candidates: Ints) -> None:
        """Fill [B, L, links, C] where a candidate is among a step's neighbours."""
        neighbours, links = self._ranking.neighbours.take(rows, axis=0), self._ranking.links
        places, of_row = np.arange(1, candidates.shape[1] + 1, dtype=np.int32), self._places.of_row
        linked, stand_ins = np.empty(neighbours.shape, np.int32), {}
        for user, own in enumerate(candidates.astype(np.intp)):
            of_row[own] = places
            linked[user] = of_row.take(neighbours[user])
            if len(self._vocabulary.item_ids) > len(links):  # A new item shares its twin's place.
                stand_ins[user] = of_row[own] - 1
            of_row[own] = 0
        found = ((linked > 0) & is_item[..., None]).ravel().nonzero()[0]
        users, steps, nth = np.unravel_index(found, linked.shape)
        strengths = links.reshape(-1, links.shape[-1])
        strengths = strengths.take(rows[users, steps] * np.intp(links.shape[1]) + nth, axis=0)
        out[users, steps, :, linked.take(found) - 1] = strengths
        for user, own in stand_ins.items():
            out[user] = out[user].take(own, axis=-1)


def _repeats(steps: Sequence[Step], candidates: Ints) -> Floats:
    """[REPEAT_FEATURES, C] How often the whole history has each: in all, in its newer steps, in
    its last two months, and in its last hour."""
    rows, times = np.array([(step.row, step.event.time) for step in steps]).T
    days = (times.max() - times) / DAY * (times >= 0)
    ages = np.stack([0 * days, np.arange(len(rows))[::-1] / 50, days / 60, days * 24])
    is_same = (rows[:, None] == candidates) & (rows[:, None] != QUERY)
    return np.asarray(np.log1p((0.5**ages).astype(np.float32) @ is_same))


def _word_class(word: str) -> int:
    return 1 + zlib.crc32(word.encode()) % (WORD_CLASSES - 1)
