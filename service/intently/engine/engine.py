"""The one engine behind HTTP, batch output and evaluation."""

from collections.abc import Collection, Iterator, Sequence
from typing import Final, NamedTuple

import faiss
import msgspec
import numpy as np

from intently.contract.arrays import best_first
from intently.contract.bundle import Bundle
from intently.contract.events import HIDING_TYPES, Event
from intently.contract.history import QUERY, Step
from intently.contract.settings import Device
from intently.contract.wire import ListOptions
from intently.engine.encoder import Encoder
from intently.engine.features import Features
from intently.engine.retrieval import SEARCHED, Retriever, first_eligible
from intently.engine.runtime import Graph, keep_freed_memory
from intently.engine.shortlist import Shortlists, widened

PERSONAL: Final = "personal"
TRENDING: Final = "trending"
_STEPS_PER_CALL: Final = 1024
_USERS_PER_CALL: Final = 16
"""Larger calls fall out of the cache and are no faster."""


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
        keep_freed_memory()
        self.version, self.vocabulary = bundle.manifest.version, bundle.vocabulary
        self._bundle, self._ranking = bundle, bundle.ranking
        self._encode = Encoder(bundle, device)
        self._retrieve = Retriever(bundle.index, bundle.vectors)
        self.features = Features(bundle, bundle.ranking) if bundle.ranking else None
        self._rank = Graph(bundle.ranker, device) if bundle.ranker else None
        self._by_trend = np.argsort(-bundle.trending, kind="stable")
        self.device = self._encode.graph.device

    def recommend(self, asks: Sequence[Ask]) -> list[Answer]:
        """Answer each ask. A history with nothing that the model knows gets trending items."""
        answers: dict[int, Answer] = {}
        for users, lists in self.shortlists(asks):
            ranked = self._ranked(lists, [asks[user].k for user in users])
            answers.update(zip(users, ranked, strict=True))
        return [answers.get(user) or self._trending(ask) for user, ask in enumerate(asks)]

    def shortlists(self, asks: Sequence[Ask]) -> Iterator[tuple[list[int], Shortlists]]:
        """The first stage, in groups: positions in `asks`, and their eligible candidates."""
        faiss.omp_set_num_threads(1)  # Holds for the calling thread only, so it is set here.
        window, ranking = self._bundle.manifest.window, self._ranking
        fewest, more = (ranking.plan.candidates, ranking.plan.related) if ranking else (SEARCHED, 0)
        everyone = [self.vocabulary.steps(ask.events)[-window:] for ask in asks]
        for users in _similar_lengths(everyone):
            histories = [everyone[user] for user in users]
            counts = [max(asks[user].k, fewest) for user in users]
            excluded = [self._excluded(asks[user]) for user in users]
            intents, anchors = self._encode(histories)
            rows = np.full((len(users), max(counts) + more), -1)
            for n, found in enumerate(self._retrieve(intents, counts, excluded)):
                if ranking:
                    found = widened(
                        found, histories[n], excluded[n], ranking, self.vocabulary.offered
                    )
                rows[n, : len(found)] = found
            valid = rows >= 0
            rows = np.where(valid, rows, np.maximum(rows[:, :1], 0))
            by_intent = intents @ self._bundle.vectors[rows].swapaxes(1, 2)
            yield users, Shortlists(histories, anchors, rows, valid, by_intent)

    def _ranked(self, lists: Shortlists, counts: Sequence[int]) -> Iterator[Answer]:
        if self._rank and self.features:
            (logits,) = self._rank(self.features(lists))
        else:
            logits = lists.by_intent.max(axis=1)
        # Each candidate's chance of being next, if one of them is. The floor keeps it above 0.
        logits = np.where(lists.valid, logits, -1e9)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True)) + 1e-30
        scores, intents = odds / odds.sum(axis=1, keepdims=True), lists.by_intent.argmax(axis=1)
        item_ids = self.vocabulary.item_ids
        for n, steps in enumerate(lists.histories):
            anchors = [steps[position].row for position in lists.anchors[n].tolist()]
            because = [() if row == QUERY else (item_ids[row],) for row in anchors]
            best = best_first(logits[n, lists.valid[n]], counts[n])
            chosen = zip(
                *(part[n, best].tolist() for part in (lists.rows, scores, intents)), strict=True
            )
            picks = [Pick(item_ids[row], score, i, because[i]) for row, score, i in chosen]
            yield Answer(picks, PERSONAL)

    def _excluded(self, ask: Ask) -> set[int]:
        types = () if isinstance(ask.exclude_seen, bool) else {*map(str.lower, ask.exclude_seen)}
        seen = [
            event.item_id
            for event in ask.events
            if (ask.exclude_seen is True and event.is_interest)
            or event.type in HIDING_TYPES
            or event.type in types
        ]
        rows = self.vocabulary.rows
        return {rows[item_id] for item_id in (*seen, *ask.exclude) if item_id in rows}

    def _trending(self, ask: Ask) -> Answer:
        shares, item_ids = self._bundle.trending, self.vocabulary.item_ids
        rows = first_eligible(map(int, self._by_trend), ask.k, self._excluded(ask))
        return Answer([Pick(item_ids[row], float(shares[row])) for row in rows], TRENDING)


def _similar_lengths(histories: Sequence[Sequence[Step]]) -> Iterator[list[int]]:
    """Group the non-empty histories for model calls, so that one long one does not pad them all."""
    group: list[int] = []
    for user in sorted(range(len(histories)), key=lambda user: len(histories[user])):
        steps = (len(group) + 1) * len(histories[user])
        if len(group) == _USERS_PER_CALL or (group and steps > _STEPS_PER_CALL):
            yield group
            group = []
        if histories[user]:
            group.append(user)
    if group:
        yield group
