"""The one engine behind HTTP, batch output and evaluation."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Final, NamedTuple

import faiss
import msgspec
import numpy as np

from intently.contract.bundle import Bundle
from intently.contract.events import HIDING_TYPES, Event
from intently.contract.history import QUERY, Step
from intently.contract.settings import Device
from intently.contract.wire import ListOptions
from intently.engine.encoder import Encoder
from intently.engine.retrieval import Found, Retriever, first_eligible
from intently.engine.runtime import device_of

PERSONAL: Final = "personal"
TRENDING: Final = "trending"
_STEPS_PER_CALL: Final = 1024
"""Padded steps in one model call. Larger calls fall out of the cache and are no faster."""


class Ask(NamedTuple):
    """A request for one list."""

    events: Sequence[Event]
    """The user's history, oldest first."""
    k: int = 10
    exclude: Collection[str] = ()
    exclude_seen: bool | Collection[str] = True
    """All items the user showed interest in, none, or those with events of these types."""

    @classmethod
    def of(cls, options: ListOptions, events: Sequence[Event] = ()) -> "Ask":
        return cls(events, options.k, options.exclude, options.seen())


class Pick(msgspec.Struct, frozen=True, gc=False):
    """Serialises as a `wire.ListItem`."""

    item_id: str
    score: float
    intent: int | None = None
    because: tuple[str, ...] = ()


class Answer(NamedTuple):
    picks: list[Pick]
    strategy: str


class Engine:
    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        self.version = bundle.manifest.version
        self._bundle, self._vocabulary = bundle, bundle.vocabulary
        self._encode = Encoder(bundle, device)
        self._retrieve = Retriever(bundle.index, bundle.vectors)
        self._by_trend = np.argsort(-bundle.trending, kind="stable")
        self.device = device_of(self._encode.session)

    def recommend(self, asks: Sequence[Ask]) -> list[Answer]:
        """Answer each ask. A history with nothing that the model knows gets trending items."""
        faiss.omp_set_num_threads(1)  # Holds for the calling thread only, so it is set here.
        window = self._bundle.manifest.window
        histories = [self._vocabulary.steps(ask.events)[-window:] for ask in asks]
        excluded = [self._excluded(ask) for ask in asks]
        answers: dict[int, Answer] = {}
        for users in _similar_lengths(histories):
            intents, anchors = self._encode([histories[user] for user in users])
            found = self._retrieve(
                intents, [asks[user].k for user in users], [excluded[user] for user in users]
            )
            for user, best, own in zip(users, found, anchors.tolist(), strict=True):
                answers[user] = self._personal(best, [histories[user][step] for step in own])
        return [
            answers.get(user) or self._trending(ask.k, excluded[user])
            for user, ask in enumerate(asks)
        ]

    def _excluded(self, ask: Ask) -> set[int]:
        types = () if isinstance(ask.exclude_seen, bool) else frozenset(ask.exclude_seen)
        seen = [
            event.item_id
            for event in ask.events
            if (ask.exclude_seen is True and event.is_interest)
            or event.type in HIDING_TYPES
            or event.type in types
        ]
        rows = self._vocabulary.rows
        return {rows[item_id] for item_id in (*seen, *ask.exclude) if item_id in rows}

    def _personal(self, found: Found, anchors: Sequence[Step]) -> Answer:
        item_ids = self._vocabulary.item_ids
        because = [() if step.row == QUERY else (item_ids[step.row],) for step in anchors]
        # The odds of an item against a catalogue of items with logit 0, as a share in (0, 1).
        scores = 1 / (1 + np.exp(math.log(len(item_ids)) - found.logits.astype(np.float64)))
        picks = zip(found.rows.tolist(), scores.tolist(), found.intents.tolist(), strict=True)
        return Answer(
            [Pick(item_ids[row], score, intent, because[intent]) for row, score, intent in picks],
            PERSONAL,
        )

    def _trending(self, count: int, excluded: set[int]) -> Answer:
        shares, item_ids = self._bundle.trending, self._vocabulary.item_ids
        rows = first_eligible(self._by_trend, count, excluded)
        return Answer([Pick(item_ids[row], float(shares[row])) for row in rows], TRENDING)


def _similar_lengths(histories: Sequence[Sequence[Step]]) -> Iterator[list[int]]:
    """Group the non-empty histories for model calls, so that one long one does not pad them all."""
    group: list[int] = []
    for user in sorted(range(len(histories)), key=lambda user: len(histories[user])):
        if group and (len(group) + 1) * len(histories[user]) > _STEPS_PER_CALL:
            yield group
            group = []
        if histories[user]:
            group.append(user)
    if group:
        yield group
