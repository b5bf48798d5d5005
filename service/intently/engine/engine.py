"""The one engine behind HTTP, batch output and evaluation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np

from intently.bundle.bundle import Bundle
from intently.config.settings import Device
from intently.domain.items import Items
from intently.engine.asks import Answer, Ask, Pick
from intently.engine.encoder import Encoder
from intently.engine.features import Features
from intently.engine.reasons import Reasons
from intently.engine.rules import Draft, Scored
from intently.engine.runtime import Graph
from intently.engine.shortlist import Shortlists, Sources
from intently.engine.stock import Stock
from intently.util.allocator import keep_freed_memory
from intently.util.arrays import Floats, Ints
from intently.util.slices import pausing

_CALLS: Final = {"cpu": (32, 100), "cuda": (256, 8_000)}
"""Most users in a model call, as larger ones fall out of the cache; and the steps of padding that
cost as much as another call."""
ASKS_AT_ONCE: Final = 512
"""Enough to find groups of like length among, and few enough to hold their drafts."""
_LONG_LIST: Final = 200
_CANDIDATES_AT_ONCE: Final = 1_000
"""The ranker takes a few milliseconds for this many of one user."""


class Engine:
    def __init__(self, bundle: Bundle, items: Items | None = None, device: Device = "cpu") -> None:
        """`items` becomes the engine's own: change it through `stock.apply`."""
        keep_freed_memory()
        self.manifest, self.stock = bundle.manifest, Stock(bundle, items)
        self.version, self.vocabulary = bundle.manifest.version, self.stock.vocabulary
        self.encode = Encoder(bundle, self.stock, device)
        self.features = Features(self.stock, bundle.ranking) if bundle.ranking else None
        self._sources = Sources(bundle, self.stock, device)
        self._rank = Graph(bundle.ranker, device) if bundle.ranker else None
        self.device = self.encode.graph.device
        self.devices = {"encoder": self.device, "index": self._sources.retrieve.device}
        self.devices |= {"ranker": self._rank.device} if self._rank else {}

    def recommend(self, asks: Sequence[Ask]) -> list[Answer]:
        """Answer each ask. A history with nothing that the model knows gets trending items."""
        some = (asks[first : first + ASKS_AT_ONCE] for first in range(0, len(asks), ASKS_AT_ONCE))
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
        for group, lists in self.shortlists(drafts):
            ranked.update(zip(group, self._ranked(lists), strict=True))
        return [
            ranked.get(draft) or (self._trending if draft.like is None else self._like)(draft)
            for draft in drafts
        ]

    def shortlists(self, drafts: Sequence[Draft]) -> Iterator[tuple[list[Draft], Shortlists]]:
        """The first stage, in groups, for the drafts that have a history."""
        for group in pausing(_groups(drafts, self.manifest.window, *_CALLS[self.device])):
            intents, steps = self.encode([draft.steps for draft in group])
            yield group, self._sources.shortlists(group, intents, steps)

    def _ranked(self, lists: Shortlists) -> Iterator[Scored]:
        logits = self._logits(lists)
        scores = 1 / (1 + np.exp((self.manifest.offset - logits.astype(float)).clip(-30, 80)))
        reasons = Reasons(self.stock, lists)
        for n, count in enumerate(lists.counts):
            yield Scored(lists.rows[n, :count], scores[n, :count], partial(reasons.add, n))

    def _logits(self, lists: Shortlists) -> Floats:
        """[B, C] The ranker's, if there is one."""
        if not self._rank or not self.features:
            return np.asarray(lists.by_intent.max(axis=1))
        if (width := lists.rows.shape[1]) <= _CANDIDATES_AT_ONCE:
            return np.asarray(self._rank(self.features(lists)))
        starts = range(0, width, _CANDIDATES_AT_ONCE)
        parts = (lists.part(slice(first, first + _CANDIDATES_AT_ONCE)) for first in starts)
        return np.hstack(list(map(self._logits, pausing(parts))))

    def _trending(self, draft: Draft) -> Scored:
        rows = np.array(self._sources.candidates([draft], [None])[0], np.intp)
        return Scored(rows, self.stock.vectors.trending(rows))

    def _like(self, draft: Draft) -> Scored:
        """By the learned vectors and, if the model has it, the text."""
        vectors, own = self.stock.vectors, np.array([draft.like])
        rows = np.array(self._sources.candidates([draft], [vectors.keys(own)])[0], np.intp)
        (wanted,) = vectors.traits(own)
        likeness = vectors.traits(rows) @ wanted / max(wanted @ wanted, 1)

        def explain(_: Ints, picks: Sequence[Pick]) -> None:
            for pick in picks:
                pick.because = (draft.ask.like,)

        return Scored(rows, np.exp(4 * (likeness.clip(max=1) - 1)), explain)


class ListPlan:
    """One list, before the candidates of its one draft have been scored."""

    def __init__(self, engine: Engine, ask: Ask) -> None:
        self._engine, self.drafts = engine, [engine.draft(ask)]

    def finish(self, candidates: Sequence[Scored]) -> Answer:
        self.drafts[0].take(candidates[0])
        return self._engine.finish(self.drafts)[0]


def _groups(
    drafts: Sequence[Draft], window: int, most_users: int, most_padding: int
) -> Iterator[list[Draft]]:
    """For model calls, such that one long history or list does not pad all the others."""
    group: list[Draft] = []
    steps = 0
    for draft in sorted((d for d in drafts if d.steps), key=lambda draft: len(draft.steps)):
        ask, length = draft.ask, min(len(draft.steps), window)
        if (ask.k if ask.among is None else len(ask.among)) > _LONG_LIST:
            yield [draft]
            continue
        if len(group) == most_users or len(group) * length - steps > most_padding:
            yield group
            group, steps = [], 0
        group.append(draft)
        steps += length
    if group:
        yield group
