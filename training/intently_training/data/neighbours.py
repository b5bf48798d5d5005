"""Item-to-item neighbours by co-occurrence and by text, with the features of each link.

The window, decay, counts and mixing weights here are round values chosen by judgement.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.util.arrays import Floats, Ints
from intently_training.data.nearest import nearest_rows
from intently_training.data.sequences import Sequences
from intently_training.data.text import Content

_WINDOW: Final = 12
"""Two items co-occur if they are at most this many steps apart."""
_OFFSETS: Final = np.r_[-_WINDOW:0, 1 : _WINDOW + 1]
_DECAYED: Final = 0.6 ** (np.abs(_OFFSETS) - 1)
"""The weight of a co-occurrence at each offset."""
_TEXT_NEIGHBOURS: Final = 32
_CHUNK_SIZE: Final = 50_000
"""Steps or items handled at a time. All pairs at once would take many times the log's memory."""

Sums = NDArray[Any]
TextLinks = tuple[Ints, Floats]
"""Two arrays [N, n]: the rows of each item's nearest items by text, and their TF-IDF cosines."""


class _Pairs(NamedTuple):
    """Distinct (row, column) pairs of items, sorted by row."""

    row: Ints
    column: Ints
    following: Sums
    """How often the column's item follows the row's, decayed by distance."""
    preceding: Sums
    near: Sums
    """How often the two co-occur, in either order and without decay."""
    text: Sums
    """The pair's TF-IDF cosine, or 0 if they are not text neighbours."""


def text_links(content: Content) -> TextLinks:
    """Find each item's nearest items by LSA vector, and score them by exact TF-IDF cosine."""
    vectors, terms = content
    nearest = nearest_rows(vectors, min(_TEXT_NEIGHBOURS, len(vectors)))
    cosines = np.zeros(nearest.shape, np.float16)
    for first in range(0, len(nearest), _CHUNK_SIZE):
        chunk = slice(first, first + _CHUNK_SIZE)
        chunk_terms = terms[chunk]
        cosines[chunk] = np.hstack(
            [chunk_terms.multiply(terms[n]).sum(axis=1).A for n in nearest[chunk].T]
        )
    cosines[(nearest == np.arange(len(nearest))[:, None]) | (nearest < 0)] = 0
    return nearest, cosines


def neighbours(
    sequences: Sequences, items: int, text: TextLinks | None, most: int
) -> tuple[Ints, Floats]:
    """Each item's neighbour rows [N, M], best first and padded with -1, and link features [N, M,
    5].

    The features are the log counts of following, preceding and near, the root of the co-occurrence
    cosine, and the text cosine.
    """
    rows, links = np.full((items, most), -1, np.int32), np.zeros((items, most, 5), np.float16)
    scale = (sequences.counts(items) + 1.0) ** -0.5
    for pairs in _pairs(sequences, items, text):
        cooccurrence = (pairs.following + 0.5 * pairs.preceding + 0.2 * pairs.near) * scale[
            pairs.row
        ]
        affinity = cooccurrence * np.sqrt(scale[pairs.column]) + 0.3 * pairs.text**2
        kept, place = best_of_rows(pairs.row, affinity, most)
        row, column, *counts, text_cosine = (part[kept] for part in pairs)
        cosine = counts[-1] * scale[row] * scale[column]
        rows[row, place] = column
        links[row, place] = np.stack([*np.log1p(counts), np.sqrt(cosine), text_cosine], axis=-1)
    return rows, links


def spectral_vectors(sequences: Sequences, items: int, width: int) -> Floats:
    """[items, width] A spectral embedding: the SVD of the degree-normalised co-occurrence matrix.
    Vectors have unit length, or are zero for an item that co-occurs with none."""
    parts = []
    for pairs in _pairs(sequences, items, None):
        strength = np.sqrt(pairs.following + pairs.preceding + 0.1 * pairs.near, dtype=np.float32)
        kept, _ = best_of_rows(pairs.row, strength, max(16, 2**24 // items))
        parts.append((strength[kept], pairs.row[kept], pairs.column[kept]))
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    cooccurrence = sparse.csr_matrix((values, places), shape=(items, items))
    degrees = cooccurrence.sum(axis=1).A.ravel()
    scale = sparse.diags((degrees + degrees.mean() + 1e-6) ** -0.5)
    left, singular_values, _ = randomized_svd(
        scale @ cooccurrence @ scale, min(width, items), n_iter=6, random_state=0
    )
    vectors = np.zeros((items, width), np.float32)
    vectors[:, : left.shape[1]] = normalize(left * singular_values) * (degrees > 0)[:, None]
    # A rotation spreads the strongest components over all coordinates.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q
    return np.asarray(vectors @ rotation.astype(np.float32))


def _pairs(sequences: Sequences, items: int, text: TextLinks | None) -> Iterator[_Pairs]:
    """Count the pairs that co-occur or are text neighbours, for one range of item rows at a
    time."""
    is_item = sequences.steps[:, 0] >= 0
    rows, users = (
        np.pad(values[is_item], _WINDOW, constant_values=-1)
        for values in (sequences.steps[:, 0], sequences.owners)
    )
    by_row = rows.argsort(kind="stable")
    starts = np.searchsorted(rows[by_row], np.arange(items + 1))
    load = (starts + np.arange(items + 1)) // _CHUNK_SIZE
    for first, last in pairwise([0, *np.flatnonzero(np.diff(load[:-1])) + 1, items]):
        steps = by_row[starts[first] : starts[last], None]
        others = rows[steps + _OFFSETS]
        paired = (users[steps + _OFFSETS] == users[steps]) & (others != rows[steps])
        step, offset = paired.nonzero()
        codes = [rows[steps[step, 0]].astype(np.int64) * items + others[paired]]
        similar_rows, cosines = (
            values[first:last] for values in text or [np.empty((items, 0), np.int32)] * 2
        )
        codes.append((np.arange(first, last)[:, None] * items + similar_rows)[cosines > 0])
        distinct, where = np.unique(np.concatenate(codes), return_inverse=True)
        pair_index, decayed, is_later = where[: len(step)], _DECAYED[offset], offset >= _WINDOW
        row, column = np.divmod(distinct, items)
        yield _Pairs(
            row.astype(np.int32),
            column.astype(np.int32),
            np.bincount(pair_index, decayed * is_later, len(distinct)),
            np.bincount(pair_index, decayed * ~is_later, len(distinct)),
            np.bincount(pair_index, minlength=len(distinct)),
            np.bincount(where[len(step) :], cosines[cosines > 0], len(distinct)),
        )


def best_of_rows(row: Ints, strength: Floats, most: int) -> tuple[Ints, Ints]:
    """Top-k for each row of a sparse matrix whose entries are sorted by `row`. Returns the indices
    of the kept entries, and each one's rank in its row."""
    weakness = -strength.astype(np.float32).view(np.int32)  # Positive floats sort as their bits do.
    order = np.argsort((row.astype(np.int64) << 32) + weakness, kind="stable")
    place = np.arange(len(row)) - np.searchsorted(row, row)
    return order[place < most], place[place < most]
