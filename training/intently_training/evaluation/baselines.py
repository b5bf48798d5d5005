"""Item-kNN, the classic baseline: the items that the same users had, by cosine."""

from typing import Final

import numpy as np
import polars as pl
from scipy import sparse

from intently.bundle.vocabulary import QUERY, Vocabulary
from intently.util.arrays import best_first
from intently_training.data.neighbours import best_of_rows
from intently_training.data.sequences import Sequences
from intently_training.evaluation.metrics import CUTOFF, Judge, Lists

_NEIGHBOURS: Final = 200
_NEWEST: Final = 200
"""Steps of a user that count."""
_DECAY: Final = 0.8
_SHRINK: Final = 5.0
_ITEMS_AT_ONCE: Final = 1_024


def item_knn_lists(log: pl.DataFrame, vocabulary: Vocabulary, judge: Judge) -> Lists:
    """A candidate scores its likeness to each of the user's items, the newer counting more."""
    likeness = _likeness(Sequences.from_log(log, vocabulary), len(vocabulary.item_ids))
    offered, lists = likeness[:, : vocabulary.offered].tocsr(), []
    for case in judge.cases:
        steps = vocabulary.steps(case.events)[-_NEWEST:]
        own = offered[[step.row for step in reversed(steps) if step.row != QUERY]]
        weights = np.repeat(_DECAY ** np.arange(own.shape[0]), np.diff(own.indptr))
        rows, where = np.unique(own.indices, return_inverse=True)
        left_out, scores = set(judge.left_out(case)), np.bincount(where, own.data * weights) * 1.0
        best = (
            vocabulary.item_ids[row] for row in rows[best_first(scores, CUTOFF + len(left_out))]
        )
        lists.append([item_id for item_id in best if item_id not in left_out][:CUTOFF])
    return lists


def _likeness(sequences: Sequences, items: int) -> sparse.csr_matrix:
    rows, users = sequences.steps[:, 0], sequences.owners
    kept = (rows >= 0) & (np.arange(len(rows)) >= sequences.starts[users + 1] - _NEWEST)
    shape = items, len(sequences.lengths)
    had = sparse.csr_matrix(
        (np.ones(kept.sum(), np.float32), (rows[kept], users[kept])), shape
    ).sign()
    had = sparse.diags((had.getnnz(axis=1) + _SHRINK) ** -0.5) @ had
    by_user, parts = had.T.tocsr(), []
    for first in range(0, items, _ITEMS_AT_ONCE):
        block = (had[first : first + _ITEMS_AT_ONCE] @ by_user).tocoo()
        best, _ = best_of_rows(block.row, block.data, _NEIGHBOURS)
        places = block.row[best], block.col[best]
        parts.append(sparse.csr_matrix((block.data[best], places), block.shape))
    return sparse.vstack(parts, format="csr")
