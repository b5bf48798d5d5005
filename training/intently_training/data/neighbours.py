"""Each item's nearest items, by co-occurrence and by text, and how each is linked to it."""

from typing import Final

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.contract.arrays import Floats, Ints
from intently_training.data.sequences import Sequences
from intently_training.data.text import Content
from intently_training.index import build_index

_REACH: Final = 12
"""Two items co-occur if they are at most this many steps apart."""
_DECAY: Final = 0.6
_TEXT_NEIGHBOURS: Final = 32


def text_links(content: Content) -> sparse.csr_matrix:
    """[N, N] The TF-IDF cosine of each item with the few that its reduced vector finds nearest."""
    vectors, terms = content
    count = min(_TEXT_NEIGHBOURS, len(vectors))
    nearest = build_index(vectors, vectors[:: 1 + len(vectors) // 500, None]).search(
        vectors, count
    )[1]
    rows, nearest = np.arange(len(vectors)), nearest.clip(0)
    cosines = np.hstack([terms.multiply(terms[column]).sum(axis=1).A for column in nearest.T])
    cosines[nearest == rows[:, None]] = 0
    places = rows.repeat(count), nearest.ravel()
    return sparse.csr_matrix((cosines.ravel(), places), shape=(len(rows), len(rows)))


def neighbours(
    sequences: Sequences, items: int, text: sparse.csr_matrix | None, most: int
) -> tuple[Ints, Floats]:
    """Rows [N, M], best first and padded with -1, and the strength of each link [N, M, links]."""
    following, near = _co_occurrence(sequences, items)
    scale = sparse.diags((sequences.counts(items) + 1.0) ** -0.5, dtype=np.float32)
    text = sparse.csr_matrix((items, items), dtype=np.float32) if text is None else text
    cosine = scale @ near @ scale
    together = scale @ (following + 0.5 * following.T + 0.2 * near) @ scale.sqrt()
    appeal = (together + 0.3 * text.power(2)).tocsr()
    appeal.eliminate_zeros()
    row, place, entry = best_of_rows(appeal, most)
    column = appeal.indices[entry]

    def linked(matrix: sparse.csr_matrix) -> Floats:
        matrix.sort_indices()  # Lookups then bisect.
        return np.asarray(matrix[row, column]).ravel() if len(row) else np.empty(0)

    rows = np.full((items, most), -1, np.int32)
    rows[row, place] = column
    counted = (np.log1p(linked(matrix)) for matrix in (following, following.T.tocsr(), near))
    strengths = np.stack([*counted, np.sqrt(linked(cosine.tocsr())), linked(text)], axis=-1)
    links = np.zeros((items, most, strengths.shape[-1]), np.float32)
    links[row, place] = strengths
    return rows, links


def spectral_vectors(sequences: Sequences, items: int, width: int) -> Floats:
    """[items, width] Unit vectors that are alike for items that occur together; else zero."""
    following, near = _co_occurrence(sequences, items)
    together = (following + following.T + 0.1 * near).sqrt()
    degrees = together.sum(axis=1).A.ravel()
    scale = sparse.diags((degrees + degrees.mean() + 1e-6) ** -0.5)
    left, strengths, _ = randomized_svd(
        scale @ together @ scale, min(width, items), n_iter=6, random_state=0
    )
    vectors = np.zeros((items, width), np.float32)
    vectors[:, : left.shape[1]] = normalize(left * strengths) * (degrees > 0)[:, None]
    # A rotation spreads the strongest components over all coordinates.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q
    return np.asarray(vectors @ rotation, np.float32)


def _co_occurrence(sequences: Sequences, items: int) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """How often the column follows the row, closer counting more; and how often either is near."""
    is_item = sequences.steps[:, 0] >= 0
    rows = sequences.steps[is_item, 0]
    users = sequences.owners[is_item]
    following = near = sparse.csr_matrix((items, items), dtype=np.float32)
    for distance in range(1, _REACH + 1):
        before, after = rows[:-distance], rows[distance:]
        paired = (users[:-distance] == users[distance:]) & (before != after)
        ones = np.ones(paired.sum(), np.float32)
        counts = sparse.csr_matrix((ones, (before[paired], after[paired])), shape=(items, items))
        following, near = following + counts * _DECAY ** (distance - 1), near + counts
    return following, near + near.T


def best_of_rows(matrix: sparse.csr_matrix, most: int) -> tuple[Ints, Ints, Ints]:
    """The row, the place from 0 and the position in `data` of each row's `most` largest entries."""
    row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    place = np.arange(len(row)) - matrix.indptr[row]
    order = np.lexsort((-matrix.data, row))
    kept = place < most
    return row[kept], place[kept], order[kept]
