"""The ranker's inputs. Training calls this too, so they are defined once.

No feature depends on the other candidates, so a filter or a boost changes no item's score.
B users, L steps padded on the left, C candidates:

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

import zlib
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from intently.contract.arrays import Floats, Ints
from intently.contract.bundle import Ranking
from intently.contract.events import DAY
from intently.contract.history import QUERY, Step
from intently.contract.text import words
from intently.engine.encoder import lay_out
from intently.engine.shortlist import Shortlists
from intently.engine.stock import Stock

WORD_CLASSES: Final = 4096
WORDS: Final = 6
REPEAT_FEATURES: Final = 4


class Features:
    def __init__(self, stock: Stock, ranking: Ranking) -> None:
        self._vectors, self._vocabulary, self._ranking = stock.vectors, stock.vocabulary, ranking
        self._width = stock.vectors.keys.trained.shape[1]

    def __call__(self, lists: Shortlists) -> dict[str, Any]:
        vectors, ranking, plan, width = (
            self._vectors,
            self._ranking,
            self._ranking.plan,
            self._width,
        )
        newest = [steps[-plan.steps :] for steps in lists.histories]
        numbers, real, steps = lay_out(newest, plan.steps, vectors.traits, self._vocabulary)
        steps *= real[..., None]
        rows = np.where(real, numbers[..., 0], QUERY)
        candidates = vectors.traits[lists.rows]
        keys, text = candidates[..., :width].swapaxes(1, 2), candidates[..., width:].swapaxes(1, 2)

        likeness = np.stack([steps[..., :width] @ keys, steps[..., width:] @ text], axis=2)
        twins, their_twins = vectors.twins[rows], vectors.twins[lists.rows]
        theirs = ranking.groups[their_twins].swapaxes(1, 2)[:, None]
        grouped = ranking.groups[twins][..., None] == theirs
        rarity = ranking.rarities[twins] * (rows != QUERY)[..., None]
        pairs = np.concatenate(
            [
                likeness,
                np.square(np.square(likeness)),  # Tells "nearly the same" from "related".
                rows[..., None, None] == lists.rows[:, None, None],
                grouped * rarity[..., None],
                self._links(
                    np.where(rows == QUERY, QUERY, twins),
                    np.where(lists.valid, their_twins, len(ranking.links)),
                ),
            ],
            axis=2,
        )

        best = lists.by_intent.max(axis=1)
        pauses = np.zeros_like(rows)
        pauses[:, -2::-1] = np.maximum.accumulate(numbers[:, :0:-1, 2], axis=1)
        queries = {
            (user, position): step.event.query
            for user, own in enumerate(newest)
            for position, step in enumerate(own, start=-len(own))
            if step.row == QUERY
        }
        matches = np.zeros((*rows.shape, lists.rows.shape[1]), np.float32)
        for place, query in queries.items():
            found = self._vocabulary.lexicon.search(query)
            matches[place] = found.coverage_of(lists.rows[place[0]])
        inputs = {
            "logits": best,
            "own": self._own(lists, best),
            "pairs": pairs,
            "matches": matches,
            "context": np.stack([numbers[..., 1], pauses], axis=-1),
            "real": real,
        }
        if plan.interests:
            classes = np.zeros((*real.shape, WORDS), np.int64)
            for place, query in queries.items():
                own = words(query)[:WORDS]
                classes[place][: len(own)] = [_word_class(word) for word in own]
            inputs["items"], inputs["words"] = steps[..., :width], classes
            inputs["candidates"] = candidates[..., :width]
        return inputs

    def _own(self, lists: Shortlists, best: Floats) -> Floats:
        counts, by_intent = self._vectors.counts[lists.rows], lists.by_intent
        own = np.zeros(
            (len(best), 4 + counts.shape[-1] + REPEAT_FEATURES, best.shape[1]), np.float32
        )
        own[:, 0] = best / 5 - 1
        own[:, 1] = (by_intent[:, 0] - best) / 3
        own[:, 2] = (by_intent.min(axis=1) - best) / 3
        own[:, 3] = np.log([[len(steps)] for steps in lists.histories]) / 2 - 1
        own[:, 4:-REPEAT_FEATURES] = np.swapaxes(counts, 1, 2)
        for user, steps in enumerate(lists.histories):
            if not {step.row for step in steps}.isdisjoint(lists.rows[user].tolist()):
                own[user, -REPEAT_FEATURES:] = _repeats(steps, lists.rows[user])
        return own

    def _links(self, rows: Ints, candidates: Ints) -> Floats:
        """[B, L, links, C] Zero where a candidate is not among a step's neighbours."""
        neighbours, links = self._ranking.neighbours[rows], self._ranking.links
        neighbours[rows == QUERY] = -1
        places = np.arange(1, candidates.shape[1] + 1)
        found = np.zeros((*rows.shape, links.shape[-1], len(places)), np.float32)
        # Each row's place among the candidates, from 1; then one entry for each kind of padding.
        place = np.zeros(len(links) + 2, np.int32)
        for user, own in enumerate(candidates):
            place[own] = places
            linked = place.take(neighbours[user])
            step, neighbour = linked.nonzero()
            found[user, step, :, linked[step, neighbour] - 1] = links[rows[user, step], neighbour]
            if len(self._vocabulary.item_ids) > len(links):  # A new item shares its twin's place.
                found[user] = found[user].take(place[own] - 1, axis=-1)
            place[own] = 0
        return found


def _repeats(steps: Sequence[Step], candidates: Ints) -> Floats:
    """[REPEAT_FEATURES, C] How often the whole history has each: in all, in its newer steps, in
    its last two months, and in its last hour."""
    rows, times = np.array([(step.row, step.event.time) for step in steps]).T
    days = (times[-1] - times).clip(0) / DAY * (times >= 0)
    ages = np.stack([0 * days, np.arange(len(rows))[::-1] / 50, days / 60, days * 24])
    is_same = (rows[:, None] == candidates) & (rows[:, None] != QUERY)
    return np.asarray(np.log1p((0.5**ages).astype(np.float32) @ is_same))


def _word_class(word: str) -> int:
    return 1 + zlib.crc32(word.encode()) % (WORD_CLASSES - 1)
