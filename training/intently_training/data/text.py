"""Item text as vectors, with nothing to download: TF-IDF, reduced by truncated SVD (LSA)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.domain.items import Item
from intently.search.index import InvertedIndex, Postings, tf_idf
from intently.search.text import item_terms, wording_mark
from intently.util.arrays import Ints, as_bytes, unit

_TEXT_WIDTH = 256
"""The number of LSA components. Chosen by judgement."""
_MOST_ITEMS, _MOST_TERMS = 50_000, 100_000
"""The size of the sample that the SVD is fitted on, which bounds its cost. Chosen by judgement."""


class Content(NamedTuple):
    """Items' text and attributes as unit vectors, or zero for an item with none."""

    vectors: Ints
    """[items, T] LSA vectors, quantised to int8."""
    terms: sparse.csr_matrix
    """[items, terms] TF-IDF vectors, before the reduction."""


def index_terms(items: Sequence[Item]) -> tuple[InvertedIndex, sparse.csr_matrix]:
    """The items' TF-IDF weights, as an inverted index and as a matrix [items, terms]."""
    names, matrix = np.empty(0, object), sparse.csr_matrix((len(items), 0), dtype=np.float32)
    if any(map(item_terms, items)):
        vectorizer = CountVectorizer(analyzer=item_terms, dtype=np.float32)
        matrix, names = vectorizer.fit_transform(items), vectorizer.get_feature_names_out()
        frequencies = matrix.getnnz(axis=0)
        matrix.data[:] = tf_idf(matrix.data, frequencies[matrix.indices], len(items))
        # Most terms are pairs that one item has, and its words find that item too.
        kept = (frequencies > 1) | [" " not in name for name in names]
        names, matrix = names[kept], normalize(matrix[:, kept])
    by_term, marks = matrix.tocsc(), np.array(list(map(wording_mark, items)), np.uint32)
    postings = Postings(by_term.indptr, by_term.indices, by_term.data, marks)
    return InvertedIndex(names.tolist(), postings), matrix


def content_of(matrix: sparse.csr_matrix) -> Content | None:
    """LSA of a TF-IDF matrix, over the terms that several items share; None if there are none."""
    shared = matrix[:, matrix.getnnz(axis=0) > 1]
    if shared.shape[1] == 0:
        return None
    shared = normalize(shared)
    common = shared[:, np.sort(np.argsort(-shared.getnnz(axis=0), kind="stable")[:_MOST_TERMS])]
    sample = common[np.sort(np.random.default_rng(0).permutation(common.shape[0])[:_MOST_ITEMS])]
    axes = randomized_svd(sample, min(_TEXT_WIDTH, *sample.shape), n_iter=2, random_state=0)[2].T
    parts = (common[n : n + _MOST_ITEMS] for n in range(0, common.shape[0], _MOST_ITEMS))
    return Content(np.vstack([as_bytes(unit(part @ axes)) for part in parts]), shared)
