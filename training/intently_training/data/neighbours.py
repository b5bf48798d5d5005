"""Each item's nearest items by text, and a spectral embedding of what occurs together.

The counts and mixing weights here are round values chosen by judgement.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.stats.statistics import FOLLOWED, NEAR, PRECEDED, Statistics
from intently.util.arrays import Floats, Ints
from intently_training.data.nearest import nearest_rows
from intently_training.data.text import Content

_CHUNK_SIZE: Final = 50_000
"""Items handled at a time, which bounds memory."""


def text_neighbours(content: Content, count: int) -> tuple[Ints, Floats]:
    """[N, count] Each item's nearest rows by LSA vector, and their exact TF-IDF cosines. The best
    come first, and the rows are padded with -1."""
    vectors, terms = content
    nearest = nearest_rows(vectors, min(count, len(vectors)))
    cosines = np.zeros(nearest.shape, np.float16)
    for first in range(0, len(nearest), _CHUNK_SIZE):
        chunk = slice(first, first + _CHUNK_SIZE)
        chunk_terms = terms[chunk]
        cosines[chunk] = np.hstack(
            [chunk_terms.multiply(terms[n]).sum(axis=1).A for n in nearest[chunk].T]
        )
    cosines[(nearest == np.arange(len(nearest))[:, None]) | (nearest < 0)] = 0
    nearest[cosines == 0] = -1
    order = (-cosines).argsort(kind="stable")
    return np.take_along_axis(nearest, order, axis=1), np.take_along_axis(cosines, order, axis=1)


def spectral_vectors(statistics: Statistics, item_ids: Sequence[str], width: int) -> Floats:
    """[items, width] A spectral embedding: the SVD of the degree-normalised co-occurrence matrix.
    Vectors have unit length, or are zero for an item that co-occurs with none."""
    links, neighbours = statistics.links.counts, statistics.links.neighbours
    items = len(links)
    counts = np.exp2(links[..., FOLLOWED]) + np.exp2(links[..., PRECEDED])
    strengths = np.sqrt(counts + 0.1 * np.exp2(links[..., NEAR]))
    places = (neighbours > 0).nonzero()
    entries = strengths[places], (places[0], neighbours[places])
    cooccurrence = sparse.csr_matrix(entries, shape=(items, items))
    degrees = cooccurrence.sum(axis=1).A.ravel()
    scale = sparse.diags((degrees + degrees.mean() + 1e-6) ** -0.5)
    left, singular_values, _ = randomized_svd(
        scale @ cooccurrence @ scale, min(width, items), n_iter=6, random_state=0
    )
    vectors = np.zeros((items, width), np.float32)
    vectors[:, : left.shape[1]] = normalize(left * singular_values) * (degrees > 0)[:, None]
    # A rotation spreads the strongest components over all coordinates.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q
    rows = [statistics.rows.get(item_id, 0) for item_id in item_ids]
    return np.asarray(vectors[rows] @ rotation.astype(np.float32))
