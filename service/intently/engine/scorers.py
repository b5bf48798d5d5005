"""Scorers. Each gathers the candidates of some lists, and gives each a score above 0."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np

from intently.bundle.bundle import Bundle
from intently.bundle.steps import ROW
from intently.config.settings import Device
from intently.engine.batch import Batch
from intently.engine.features.inputs import RankerInputs
from intently.engine.gathering import gather
from intently.engine.model import Model
from intently.engine.pending import PendingList
from intently.engine.reasons import Reasons
from intently.engine.request import ScoredItem
from intently.engine.rules.builder import Scored
from intently.engine.runtime import Graph
from intently.engine.together import evidence_for, mixture, weights_of
from intently.util.arrays import Floats, Ints
from intently.util.slices import pausing

_BATCH_LIMITS: Final = {"cpu": (32, 100), "cuda": (256, 8_000)}
"""Most lists in a model call, as larger ones fall out of the cache; and the steps of padding that
cost as much as another call. Those for CUDA have never been measured."""
_LONG_LIST: Final = 200
"""A list of more candidates has a call of its own, or it would pad all the others."""
_CANDIDATES_AT_ONCE: Final = 1_000
"""The ranker takes a few milliseconds for this many of one list."""
_SHARPNESS: Final = 4
"""A similar item's score falls by a factor of e for each quarter that its cosine falls."""

ScoredLists = Iterator[tuple[PendingList, Scored]]


class RankerScorer:
    """Scores by the ranker's logits, or by the retriever's if the model has no ranker."""

    def __init__(self, model: Model, bundle: Bundle, device: Device) -> None:
        self._model = model
        self.inputs = RankerInputs(model, bundle.ranking) if bundle.ranking else None
        self.graph = Graph(bundle.ranker, device) if bundle.ranker else None

    def __call__(self, lists: Sequence[PendingList]) -> ScoredLists:
        for batch in self.batches(lists):
            logits = (self._logits(batch).astype(float) - self._model.manifest.offset).clip(-80, 30)
            scores, reasons = 1 / (1 + np.exp(-logits)), Reasons(self._model, batch)
            for number, pending in enumerate(batch.lists):
                count = len(batch.candidates[number].rows)
                explain = partial(reasons.add, number) if pending.request.wants_reasons else None
                yield pending, Scored(batch.rows[number, :count], scores[number, :count], explain)

    def batches(self, lists: Sequence[PendingList]) -> Iterator[Batch]:
        """The lists' candidates, in groups of like history length."""
        model = self._model
        limits = _BATCH_LIMITS[model.encode.graph.device]
        for group in pausing(_by_length(lists, model.manifest.window, *limits)):
            yield Batch.of(model, group)

    def _logits(self, batch: Batch) -> Floats:
        """[B, C]"""
        if not self.graph or not self.inputs:
            return batch.logits
        if (width := batch.rows.shape[1]) <= _CANDIDATES_AT_ONCE:
            return np.asarray(self.graph(self.inputs(batch)))
        parts = np.array_split(np.arange(width)[None], -(-width // _CANDIDATES_AT_ONCE), axis=1)
        return np.hstack([self._logits(batch.at(places)) for places in pausing(parts)])


def by_popularity(model: Model, lists: Sequence[PendingList]) -> ScoredLists:
    """Scores by each candidate's share of recent interest, or of the users in a span."""
    for pending, found in zip(lists, gather(model, lists, [None] * len(lists)), strict=True):
        rows, request = np.fromiter(found.rows, np.intp), pending.request
        yield pending, Scored(rows, model.counts.popular(request.event_type, request.days)(rows))


def by_baskets(model: Model, lists: Sequence[PendingList]) -> ScoredLists:
    """Scores by how likely each candidate is to be bought with the items of a list's steps."""
    weights = weights_of(model, model.manifest.together)
    candidates = gather(model, lists, [None] * len(lists))
    for pending, found in pausing(zip(lists, candidates, strict=True)):
        items, rows = pending.steps.table[:, ROW], np.fromiter(found.rows, np.intp)
        by_item, evidence = evidence_for(model, items, rows)
        item_ids = [model.vocabulary.item_ids[row] for row in items]
        credits = np.exp(weights[: by_item.shape[1]]) @ by_item
        explain = partial(_because_of_most, item_ids, credits)
        yield pending, Scored(rows, mixture(evidence, weights) / len(items), explain)


def by_similarity(model: Model, lists: Sequence[PendingList]) -> ScoredLists:
    """Scores by the cosine with the item of a list's one step, in embeddings and in text."""
    seeds, vectors = np.array([pending.steps.newest_rows(1) for pending in lists]), model.vectors
    candidates = gather(model, lists, list(vectors.embeddings(seeds)))
    for pending, seed, found in pausing(zip(lists, seeds, candidates, strict=True)):
        rows, (wanted,) = np.fromiter(found.rows, np.intp), vectors.similarity_vectors(seed)
        cosines = vectors.similarity_vectors(rows) @ wanted / max(wanted @ wanted, 1)
        explain = partial(_because_of, tuple(pending.request.item_ids))
        yield pending, Scored(rows, np.exp(_SHARPNESS * (cosines.clip(max=1) - 1)), explain)


def _because_of(item_ids: tuple[str, ...], _: Ints, items: Sequence[ScoredItem]) -> None:
    for item in items:
        item.because = item_ids


def _because_of_most(
    item_ids: Sequence[str], credits: Floats, positions: Ints, items: Sequence[ScoredItem]
) -> None:
    """Name the one of a basket's items that has most credit [items, C] for each, if any has."""
    credits = credits[:, positions]
    for item, best, credit in zip(items, credits.argmax(axis=0), credits.max(axis=0), strict=True):
        item.because = (item_ids[best],) if credit > 0 else ()


def _by_length(
    lists: Sequence[PendingList], window: int, most_lists: int, most_padding: int
) -> Iterator[list[PendingList]]:
    """Groups for model calls, such that one long history or list does not pad all the others."""
    group: list[PendingList] = []
    steps = 0
    for pending in sorted(lists, key=lambda pending: len(pending.steps)):
        if pending.most_candidates > _LONG_LIST:
            yield [pending]
            continue
        length = min(len(pending.steps), window)
        if len(group) == most_lists or len(group) * length - steps > most_padding:
            yield group
            group, steps = [], 0
        group.append(pending)
        steps += length
    if group:
        yield group
