"""The baselines that need no model: item-kNN, and what has lately followed the last item."""

from typing import Final

import numpy as np
import polars as pl
from scipy import sparse

from intently.bundle.bundle import Bundle
from intently.bundle.vocabulary import Vocabulary
from intently.stats.statistics import FOLLOWED_LATELY
from intently.util.arrays import Floats, Ints, best_first
from intently_training.data.replay import Lists, Replay
from intently_training.data.sequences import Sequences
from intently_training.evaluation.metrics import CUTOFF, Evaluator

# Round values, chosen by judgement.
_NEIGHBOURS: Final = 200
_NEWEST: Final = 200
"""How many of a user's newest steps count."""
_DECAY: Final = 0.8
_SHRINKAGE: Final = 5.0
_ITEMS_AT_ONCE: Final = 1_024


def follower_lists(replay: Replay, bundle: Bundle, evaluator: Evaluator, trending: Lists) -> Lists:
    """What has lately followed each case's last item, filled up from its `trending` list."""
    lists = list(trending)
    for engine, numbers in replay.steps(bundle, evaluator.cases):
        counts, item_ids = engine.model.counts, engine.vocabulary.item_ids
        for number in numbers:
            case = evaluator.cases[number]
            last = np.array(engine.vocabulary.steps(case.events).newest_rows(1), np.intp)
            rows = counts.neighbours(last, counts.statistics.links.width, FOLLOWED_LATELY).ravel()
            rows = rows[(rows >= 0) & engine.model.index.is_available(rows)]
            ranked = dict.fromkeys([*map(item_ids.__getitem__, rows), *trending[number]])
            excluded = set(evaluator.excluded_items(case))
            lists[number] = [item_id for item_id in ranked if item_id not in excluded][:CUTOFF]
    return lists


def item_knn_lists(log: pl.DataFrame, vocabulary: Vocabulary, evaluator: Evaluator) -> Lists:
    """Each case's top items, by their summed cosine to the history's items, decayed by age."""
    similarity = _similarity(Sequences.from_log(log, vocabulary), len(vocabulary.item_ids))
    offered, lists = similarity[:, : vocabulary.offered].tocsr(), []
    for case in evaluator.cases:
        newest = vocabulary.steps(case.events).newest_rows(_NEWEST)
        similarities = offered[[row for row in reversed(newest) if row >= 0]]
        weights = np.repeat(
            _DECAY ** np.arange(similarities.shape[0]), np.diff(similarities.indptr)
        )
        rows, where = np.unique(similarities.indices, return_inverse=True)
        excluded, scores = (
            set(evaluator.excluded_items(case)),
            np.bincount(where, similarities.data * weights) * 1.0,
        )
        best = (
            vocabulary.item_ids[row] for row in rows[best_first(scores, CUTOFF + len(excluded))]
        )
        lists.append([item_id for item_id in best if item_id not in excluded][:CUTOFF])
    return lists


def _similarity(sequences: Sequences, items: int) -> sparse.csr_matrix:
    """[items, items] Shrunk cosine similarities, of which each row keeps its largest."""
    rows, users = sequences.steps[:, 0], sequences.owners
    kept = (rows >= 0) & (np.arange(len(rows)) >= sequences.starts[users + 1] - _NEWEST)
    shape = items, len(sequences.lengths)
    interactions = sparse.csr_matrix(
        (np.ones(kept.sum(), np.float32), (rows[kept], users[kept])), shape
    ).sign()
    interactions = sparse.diags((interactions.getnnz(axis=1) + _SHRINKAGE) ** -0.5) @ interactions
    by_user, parts = interactions.T.tocsr(), []
    for first in range(0, items, _ITEMS_AT_ONCE):
        block = (interactions[first : first + _ITEMS_AT_ONCE] @ by_user).tocoo()
        best = _best_of_rows(block.row, block.data, _NEIGHBOURS)
        places = block.row[best], block.col[best]
        parts.append(sparse.csr_matrix((block.data[best], places), block.shape))
    return sparse.vstack(parts, format="csr")


def _best_of_rows(row: Ints, strength: Floats, most: int) -> Ints:
    """The indices of the top-k entries in each row of a sparse matrix that is sorted by `row`."""
    weakness = -strength.astype(np.float32).view(np.int32)  # Positive floats sort as their bits do.
    order = np.argsort((row.astype(np.int64) << 32) + weakness, kind="stable")
    return order[np.arange(len(row)) - np.searchsorted(row, row) < most]
