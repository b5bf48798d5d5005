"""Item text as numbers, with nothing to download: TF-IDF, and its reduction by SVD."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intently.contract.arrays import Floats
from intently.contract.items import PROSE_FIELDS, content
from intently.contract.text import Lexicon, words

_TEXT_WIDTH = 256
_NUMBER = re.compile(r"\d{1,15}(\.\d+)?")
_LINK = re.compile(r"https?://")


class Content(NamedTuple):
    """Items' text and attributes as unit vectors, or zero for an item with none."""

    vectors: Floats
    """[items, T]"""
    terms: sparse.csr_matrix
    """[items, terms] Before the reduction."""


def lexicon_of(items: pl.DataFrame) -> Lexicon:
    """Index the words of every field that people might search by."""
    names, matrix = _tf_idf(map(_searchable_words, items.iter_rows(named=True)))
    by_word = matrix.tocsc()
    return Lexicon(names, by_word.indptr, by_word.indices, by_word.data)


def content_of(items: pl.DataFrame) -> Content | None:
    """From the terms that items share with others; None if none do."""
    _, matrix = _tf_idf(map(_terms, items.iter_rows(named=True)))
    shared = matrix[:, matrix.getnnz(axis=0) > 1]
    if shared.shape[1] == 0:
        return None
    shared = normalize(shared)
    left, strengths, _ = randomized_svd(
        shared, min(_TEXT_WIDTH, *shared.shape), n_iter=2, random_state=0
    )
    has_text = shared.getnnz(axis=1)[:, None] > 0
    return Content(np.ascontiguousarray(normalize(left * strengths) * has_text, np.float32), shared)


def _searchable_words(item: Mapping[str, object]) -> list[str]:
    return [word for field, value in content(item) for word in _words_of(field, value)]


def _words_of(field: str, value: str) -> list[str]:
    is_code = field not in PROSE_FIELDS and (_NUMBER.fullmatch(value) or _LINK.match(value))
    return [] if is_code else words(value)


def _terms(item: Mapping[str, object]) -> list[str]:
    """Words, pairs of words, whole attribute values, and the rough size of numbers."""
    terms = []
    for field, value in content(item):
        own = _words_of(field, value)
        terms += [*own, *map(" ".join, pairwise(own))]
        if field not in PROSE_FIELDS:
            terms.append(f"{field}={value}")
            if "." in value and _NUMBER.fullmatch(value):
                terms.append(f"{field}~{round(2 * math.log1p(float(value)))}")
    return terms


def _tf_idf(documents: Iterable[list[str]]) -> tuple[list[str], sparse.csr_matrix]:
    listed = list(documents)
    if not any(listed):
        return [], sparse.csr_matrix((len(listed), 0), dtype=np.float32)
    vectorizer = TfidfVectorizer(analyzer=iter, sublinear_tf=True, dtype=np.float32)
    matrix = vectorizer.fit_transform(listed)
    return vectorizer.get_feature_names_out().tolist(), matrix
