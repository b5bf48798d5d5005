"""The one engine behind HTTP, batch output and evaluation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np

from intently.contract.bundle import Bundle
from intently.contract.items import Items
from intently.contract.settings import Device
from intently.engine.asks import Answer, Ask, Pick
from intently.engine.encoder import Encoder, Reading
from intently.engine.features import Features
from intently.engine.reasons import Reasons
from intently.engine.rules import Draft, Scored
from intently.engine.runtime import Graph, keep_freed_memory
from intently.engine.shortlist import Shortlists, Sources
from intently.engine.stock import Stock

_STEPS_PER_CALL: Final = 1024
_USERS_PER_CALL: Final = 16
"""Larger calls fall out of the cache and are no faster."""
_ASKS_AT_ONCE: Final = 512
_LONG_LIST: Final = 200


class Engine:
    def __init__(self, bundle: Bundle, items: Items | None = None, device: Device = "cpu") -> None:
        """`items` becomes the engine's own: change it through `stock.apply`."""
        keep_freed_memory()
        self.manifest, self.stock = bundle.manifest, Stock(bundle, items)
        self.version, self.vocabulary = bundle.manifest.version, self.stock.vocabulary
        self.encode = Encoder(bundle, self.stock, device)
        self.features = Features(self.stock, bundle.ranking) if bundle.ranking else None
        self._sources = Sources(bundle, self.stock)
        self._rank = Graph(bundle.ranker, device) if bundle.ranker else None
        self.device = self.encode.graph.device

    def recommend(self, asks: Sequence[Ask]) -> list[Answer]:
        """Answer each ask. A history with nothing that the model knows gets trending items."""
        some = (asks[first : first + _ASKS_AT_ONCE] for first in range(0, len(asks), _ASKS_AT_ONCE))
        return [answer for own in some for answer in self.finish(list(map(self.draft, own)))]

    def draft(self, ask: Ask) -> Draft:
        return Draft(ask, self.stock)

    def finish(self, drafts: Sequence[Draft]) -> list[Answer]:
        while waiting := [draft for draft in drafts if not draft.is_done]:
            for draft, scored in zip(waiting, self.scored(waiting), strict=True):
                draft.take(scored)
        return [draft.answer() for draft in drafts]

    def scored(self, drafts: Sequence[Draft]) -> list[Scored]:
        """Each draft's next candidates."""
        ranked: dict[Draft, Scored] = {}
        for group, reading, lists in self.shortlists(drafts):
            ranked.update(zip(group, self._ranked(reading, lists), strict=True))
        return [
            ranked.get(draft) or (self._trending if draft.like is None else self._like)(draft)
            for draft in drafts
        ]

    def shortlists(
        self, drafts: Sequence[Draft]
    ) -> Iterator[tuple[list[Draft], Reading, Shortlists]]:
        """The first stage, in groups, for the drafts that have a history."""
        for group in _groups(drafts, self.manifest.window):
            reading = self.encode([draft.steps for draft in group])
            yield group, reading, self._sources.shortlists(group, reading.intents)

    def _ranked(self, reading: Reading, lists: Shortlists) -> Iterator[Scored]:
        if self._rank and self.features:
            (logits,) = self._rank(self.features(lists))
        else:
            logits = lists.by_intent.max(axis=1)
        scores = 1 / (1 + np.exp((self.manifest.offset - logits.astype(float)).clip(-30, 80)))
        reasons = Reasons(self.vocabulary.item_ids, reading, lists)
        for n, count in enumerate(lists.valid.sum(axis=1).tolist()):
            yield Scored(lists.rows[n, :count], scores[n, :count], partial(reasons.add, n))

    def _trending(self, draft: Draft) -> Scored:
        rows = np.array(self._sources.candidates([draft], [None])[0], np.intp)
        return Scored(rows, self.stock.vectors.trending[rows])

    def _like(self, draft: Draft) -> Scored:
        """By the learned vectors and, if the model has it, the text."""
        vectors, own = self.stock.vectors, np.array([draft.like])
        rows = np.array(self._sources.candidates([draft], [vectors.keys[own]])[0], np.intp)
        (wanted,) = vectors.traits[own]
        likeness = vectors.traits[rows] @ wanted / max(wanted @ wanted, 1)

        def explain(_: Sequence[int], picks: Sequence[Pick]) -> None:
            for pick in picks:
                pick.because = (draft.ask.like,)

        return Scored(rows, np.exp(4 * (likeness.clip(max=1) - 1)), explain)


def _groups(drafts: Sequence[Draft], window: int) -> Iterator[list[Draft]]:
    """For model calls, such that one long history or list does not pad all the others."""
    group: list[Draft] = []
    for draft in sorted((d for d in drafts if d.steps), key=lambda draft: len(draft.steps)):
        ask, length = draft.ask, min(len(draft.steps), window)
        if (ask.k if ask.among is None else len(ask.among)) > _LONG_LIST:
            yield [draft]
            continue
        if len(group) == _USERS_PER_CALL or len(group) * length >= _STEPS_PER_CALL:
            yield group
            group = []
        group.append(draft)
    if group:
        yield group
