"""Item text as numbers, with nothing to download: TF-IDF, and its reduction by SVD."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.contract.arrays import Floats
from intently.contract.items import Item
from intently.contract.lexicon import Lexicon, Postings
from intently.contract.text import item_terms, wording_mark

_TEXT_WIDTH = 256


class Content(NamedTuple):
    """Items' text and attributes as unit vectors, or zero for an item with none."""

    vectors: Floats
    """[items, T]"""
    terms: sparse.csr_matrix
    """[items, terms] Before the reduction."""


def index_terms(items: Sequence[Item]) -> tuple[Lexicon, sparse.csr_matrix]:
    """The lexicon, and the same weights as [items, terms]."""
    documents = list(map(item_terms, items))
    names, matrix = np.empty(0, object), sparse.csr_matrix((len(items), 0), dtype=np.float32)
    if any(documents):
        vectorizer = TfidfVectorizer(analyzer=iter, sublinear_tf=True, dtype=np.float32)
        matrix, names = vectorizer.fit_transform(documents), vectorizer.get_feature_names_out()
        # Most terms are pairs that one item has, and its words find that item too.
        kept = (matrix.getnnz(axis=0) > 1) | [" " not in name for name in names]
        names, matrix = names[kept], normalize(matrix[:, kept])
    by_term, marks = matrix.tocsc(), np.array(list(map(wording_mark, items)), np.uint32)
    postings = Postings(by_term.indptr, by_term.indices, by_term.data, marks)
    return Lexicon(names.tolist(), postings), matrix


def content_of(matrix: sparse.csr_matrix) -> Content | None:
    """From the terms that items share with others; None if none do."""
    shared = matrix[:, matrix.getnnz(axis=0) > 1]
    if shared.shape[1] == 0:
        return None
    shared = normalize(shared)
    left, strengths, _ = randomized_svd(
        shared, min(_TEXT_WIDTH, *shared.shape), n_iter=2, random_state=0
    )
    has_text = shared.getnnz(axis=1)[:, None] > 0
    return Content(np.ascontiguousarray(normalize(left * strengths) * has_text, np.float32), shared)
