"""Each item's nearest items, by co-occurrence and by text, and how each is linked to it."""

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

_REACH: Final = 12
"""Two items co-occur if they are at most this many steps apart."""
_OFFSETS: Final = np.r_[-_REACH:0, 1 : _REACH + 1]
_DECAYED: Final = 0.6 ** (np.abs(_OFFSETS) - 1)
_TEXT_NEIGHBOURS: Final = 32
_AT_ONCE: Final = 50_000
"""Steps or items. All pairs together would take many times the memory of the log."""

Sums = NDArray[Any]
TextLinks = tuple[Ints, Floats]
"""[N, n] A few items that are like each in text, and their TF-IDF cosines with it."""


class _Pairs(NamedTuple):
    """Distinct pairs of items, rising by row."""

    row: Ints
    column: Ints
    following: Sums
    """How often the column follows the row, closer counting more."""
    preceding: Sums
    near: Sums
    """How often the two are within reach."""
    text: Sums


def text_links(content: Content) -> TextLinks:
    vectors, terms = content
    nearest = nearest_rows(vectors, min(_TEXT_NEIGHBOURS, len(vectors)))
    cosines = np.zeros(nearest.shape, np.float16)
    for first in range(0, len(nearest), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        own = terms[some]
        cosines[some] = np.hstack([own.multiply(terms[n]).sum(axis=1).A for n in nearest[some].T])
    cosines[(nearest == np.arange(len(nearest))[:, None]) | (nearest < 0)] = 0
    return nearest, cosines


def neighbours(
    sequences: Sequences, items: int, text: TextLinks | None, most: int
) -> tuple[Ints, Floats]:
    """Rows [N, M], best first and padded with -1, and the strength of each link [N, M, links]."""
    rows, links = np.full((items, most), -1, np.int32), np.zeros((items, most, 5), np.float16)
    scale = (sequences.counts(items) + 1.0) ** -0.5
    for pairs in _pairs(sequences, items, text):
        together = (pairs.following + 0.5 * pairs.preceding + 0.2 * pairs.near) * scale[pairs.row]
        appeal = together * np.sqrt(scale[pairs.column]) + 0.3 * pairs.text**2
        kept, place = best_of_rows(pairs.row, appeal, most)
        row, column, *counts, likeness = (part[kept] for part in pairs)
        cosine = counts[-1] * scale[row] * scale[column]
        rows[row, place] = column
        links[row, place] = np.stack([*np.log1p(counts), np.sqrt(cosine), likeness], axis=-1)
    return rows, links


def spectral_vectors(sequences: Sequences, items: int, width: int) -> Floats:
    """[items, width] Unit vectors that are alike for items that occur together; else zero."""
    parts = []
    for pairs in _pairs(sequences, items, None):
        strength = np.sqrt(pairs.following + pairs.preceding + 0.1 * pairs.near, dtype=np.float32)
        kept, _ = best_of_rows(pairs.row, strength, max(16, 2**24 // items))
        parts.append((strength[kept], pairs.row[kept], pairs.column[kept]))
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    together = sparse.csr_matrix((values, places), shape=(items, items))
    degrees = together.sum(axis=1).A.ravel()
    scale = sparse.diags((degrees + degrees.mean() + 1e-6) ** -0.5)
    left, strengths, _ = randomized_svd(
        scale @ together @ scale, min(width, items), n_iter=6, random_state=0
    )
    vectors = np.zeros((items, width), np.float32)
    vectors[:, : left.shape[1]] = normalize(left * strengths) * (degrees > 0)[:, None]
    # A rotation spreads the strongest components over all coordinates.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q
    return np.asarray(vectors @ rotation.astype(np.float32))


def _pairs(sequences: Sequences, items: int, text: TextLinks | None) -> Iterator[_Pairs]:
    """For one stretch of rows after another."""
    is_item = sequences.steps[:, 0] >= 0
    rows, users = (
        np.pad(own[is_item], _REACH, constant_values=-1)
        for own in (sequences.steps[:, 0], sequences.owners)
    )
    by_row = rows.argsort(kind="stable")
    starts = np.searchsorted(rows[by_row], np.arange(items + 1))
    load = (starts + np.arange(items + 1)) // _AT_ONCE
    for first, last in pairwise([0, *np.flatnonzero(np.diff(load[:-1])) + 1, items]):
        steps = by_row[starts[first] : starts[last], None]
        others = rows[steps + _OFFSETS]
        paired = (users[steps + _OFFSETS] == users[steps]) & (others != rows[steps])
        step, offset = paired.nonzero()
        codes = [rows[steps[step, 0]].astype(np.int64) * items + others[paired]]
        alike, cosines = (own[first:last] for own in text or [np.empty((items, 0), np.int32)] * 2)
        codes.append((np.arange(first, last)[:, None] * items + alike)[cosines > 0])
        distinct, where = np.unique(np.concatenate(codes), return_inverse=True)
        met, decayed, is_later = where[: len(step)], _DECAYED[offset], offset >= _REACH
        row, column = np.divmod(distinct, items)
        yield _Pairs(
            row.astype(np.int32),
            column.astype(np.int32),
            np.bincount(met, decayed * is_later, len(distinct)),
            np.bincount(met, decayed * ~is_later, len(distinct)),
            np.bincount(met, minlength=len(distinct)),
            np.bincount(where[len(step) :], cosines[cosines > 0], len(distinct)),
        )


def best_of_rows(row: Ints, strength: Floats, most: int) -> tuple[Ints, Ints]:
    """Of entries in rising rows, the positions of each row's `most` strongest, and their places."""
    weakness = -strength.astype(np.float32).view(np.int32)  # Positive floats sort as their bits do.
    order = np.argsort((row.astype(np.int64) << 32) + weakness, kind="stable")
    place = np.arange(len(row)) - np.searchsorted(row, row)
    return order[place < most], place[place < most]
