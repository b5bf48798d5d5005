"""The item-kNN baseline: cosine similarity between items' sets of users, with shrinkage."""

from typing import Final

import numpy as np
import polars as pl
from scipy import sparse

from intently.bundle.vocabulary import Vocabulary
from intently.util.arrays import best_first
from intently_training.data.neighbours import best_of_rows
from intently_training.data.sequences import Sequences
from intently_training.evaluation.metrics import CUTOFF, Evaluator, Lists

# Round values, chosen by judgement.
_NEIGHBOURS: Final = 200
_NEWEST: Final = 200
"""How many of a user's newest steps count."""
_DECAY: Final = 0.8
_SHRINKAGE: Final = 5.0
_ITEMS_AT_ONCE: Final = 1_024


def item_knn_lists(log: pl.DataFrame, vocabulary: Vocabulary, evaluator: Evaluator) -> Lists:
    """Each case's top items, by their summed similarity to the history's items, decayed by age."""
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
        best, _ = best_of_rows(block.row, block.data, _NEIGHBOURS)
        places = block.row[best], block.col[best]
        parts.append(sparse.csr_matrix((block.data[best], places), block.shape))
    return sparse.vstack(parts, format="csr")
