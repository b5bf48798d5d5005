"""Users' encoded histories as flat arrays, and the batches that training draws from them.

A step is one item interaction or one search. A span is the start and stop of a run of one user's
steps.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from intently.bundle.steps import ROW, SALE, TIME
from intently.bundle.vocabulary import Vocabulary
from intently.domain.events import Event
from intently.domain.log import histories
from intently.search.index import MATCHES
from intently.util.arrays import Floats, Ints


class Batch(NamedTuple):
    """B spans of histories, padded on the left to length L."""

    rows: Tensor
    """[B, L, MATCHES or 1] Each step's item row; for a search, the rows of its best matches."""
    shares: Tensor
    """The weight of each of `rows`."""
    context: Tensor
    """[B, L, 2] Each step's event type id, and its bucketed time since the step before."""
    mask: Tensor
    """[B, L] True at steps, False at padding."""
    targets: Tensor
    """[B, L] The row of the item that came next, or negative if none did. Of an order that came
    next, it is a random line."""
    users: Tensor
    """[B] Each span's user. A long history has several spans."""
    target_kinds: Tensor
    """[B, L] The event type id of each target."""
    earlier: Tensor
    """[2, E] The items that users had before their spans: the index in the batch, and the item
    row."""


@dataclass(frozen=True)
class Sequences:
    """All users' steps, in compressed sparse row layout."""

    steps: Ints
    """[S, 3] Item row, event type id and time-gap bucket of every step, user after user. Query q
    has row -1 - q."""
    starts: Ints
    """[users + 1] Where each user's steps begin."""
    query_rows: Ints
    """[queries, MATCHES] The item rows that best match each distinct query."""
    query_shares: Floats
    """[queries, MATCHES] The weight of each of `query_rows`."""
    further_lines: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    """The positions of the steps that are in one order with the step before."""

    @classmethod
    def of(cls, histories: Iterable[Sequence[Event]], vocabulary: Vocabulary) -> Sequences:
        flat, starts, further_lines = array("i"), [0], array("q")
        queries: dict[str, int] = {}
        for events in histories:
            steps = vocabulary.steps(events)
            table = steps.table[:, :TIME].astype(np.intc)
            if steps.queries:
                numbers = [queries.setdefault(query, len(queries)) for query in steps.queries]
                table[table[:, ROW] < 0, ROW] = -1 - np.array(numbers)
            if (sales := steps.table[:, SALE]).any():
                is_further = (sales[1:] == sales[:-1]) & (sales[1:] > 0)
                further_lines.extend(starts[-1] + 1 + np.flatnonzero(is_further))
            flat.frombytes(table.tobytes())
            starts.append(len(flat) // 3)
        query_rows = np.zeros((len(queries), MATCHES), np.int64)
        query_shares = np.zeros((len(queries), MATCHES), np.float32)
        for query, number in queries.items():
            rows, shares = vocabulary.text_index.blend(query)
            query_rows[number, : len(rows)], query_shares[number, : len(rows)] = rows, shares
        steps_table = np.array(flat).reshape(-1, 3)
        return cls(steps_table, np.array(starts), query_rows, query_shares, np.array(further_lines))

    @classmethod
    def from_log(cls, log: pl.DataFrame, vocabulary: Vocabulary) -> Sequences:
        return cls.of((events for _, events in histories(log)), vocabulary)

    def __add__(self, more: Sequences) -> Sequences:
        """These histories, and then `more`."""
        steps = more.steps.copy()
        steps[steps[:, ROW] < 0, ROW] -= len(self.query_rows)
        return Sequences(
            np.vstack([self.steps, steps]),
            np.append(self.starts, more.starts[1:] + self.starts[-1]),
            np.vstack([self.query_rows, more.query_rows]),
            np.vstack([self.query_shares, more.query_shares]),
            np.append(self.further_lines, more.further_lines + len(self.steps)),
        )

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """[S] Each step's user."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def _actions(self) -> Ints:
        """Where each action begins, and the end twice. An action is an order, or any other step."""
        beginnings = np.delete(np.arange(len(self.steps)), self.further_lines)
        return np.append(beginnings, [len(self.steps)] * 2)

    @cached_property
    def _inputs(self) -> Ints:
        """[users] How many steps come before each user's last action."""
        last = self._actions[self._actions.searchsorted(self.starts[1:]) - 1]
        return np.asarray((last - self.starts[:-1]) * (self.lengths > 0))

    @property
    def transitions(self) -> int:
        """How many steps have a next action."""
        return int(self._inputs.sum())

    @property
    def steps_in_an_action(self) -> float:
        return max(len(self.steps), 1) / max(len(self.steps) - len(self.further_lines), 1)

    def counts(self, items: int, half_life: float = np.inf) -> Floats:
        """How many steps each item has. One that lies `half_life` steps from its history's end
        counts half, which tells what is current even in a log without times."""
        rows = self.steps[:, 0]
        age = np.repeat(self.starts[1:], self.lengths) - np.arange(1, len(rows) + 1)
        weights = 0.5 ** (age[rows >= 0] / half_life)
        return np.bincount(rows[rows >= 0], weights, items).astype(np.float32)

    def epoch(self, window: int, batch_size: int, rng: np.random.Generator) -> list[Ints]:
        """One epoch's shuffled batches of spans, which hold each transition exactly once."""
        inputs = self._inputs
        # A long history is cut at other places each epoch; `shift` shortens its newest span.
        shift = np.where(inputs > window, rng.integers(window, size=len(inputs)), 0)
        pieces = -(-(inputs + shift) // window)
        user = np.repeat(np.arange(len(inputs)), pieces)
        piece = np.arange(len(user)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        first, last = self.starts[user], self.starts[user] + inputs[user]
        stops = last + shift[user] - piece * window
        spans = np.stack([np.maximum(stops - window, first), np.minimum(stops, last)], axis=1)
        groups = by_length(rng.permutation(spans), batch_size)
        return [groups[number] for number in rng.permutation(len(groups))]

    def newest(self, window: int) -> Ints:
        """[users, 2] The span of each user's last `window` steps, as a request would see it."""
        stops = self.starts[1:]
        return np.stack([np.maximum(stops - window, self.starts[:-1]), stops], axis=1)

    def items_of(self, users: Ints) -> tuple[Ints, Ints]:
        """Every item of these users, as two arrays: the index in `users`, and the item row."""
        return self._items(self.starts[users], self.starts[users + 1])

    def _items(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
        lengths = stops - starts
        owners = np.repeat(np.arange(len(lengths)), lengths)
        rows = self.steps[np.arange(len(owners)) + (stops - np.cumsum(lengths))[owners], 0]
        return owners[rows >= 0], rows[rows >= 0].astype(np.int64)

    def batch(self, spans: Ints, device: torch.device) -> Batch:
        """Gather `spans` [B, 2] into padded tensors."""
        starts, stops = spans[:, :1], spans[:, 1:]
        where = stops + np.arange(-(stops - starts).max(), 0)
        mask = where >= starts
        steps = self.steps[where.clip(0)].astype(np.int64) * mask[..., None]
        following = self.steps[self._next(where.clip(0)).clip(max=len(self.steps) - 1)].astype(
            np.int64
        )
        rows, shares = self._blends(steps[..., 0])
        users = np.searchsorted(self.starts, spans[:, 0], side="right")
        targets, earlier = (
            np.where(mask, following[..., 0], -1),
            self._items(self.starts[users - 1], spans[:, 0]),
        )
        parts = (
            rows,
            shares,
            steps[..., 1:],
            mask,
            targets,
            users,
            following[..., 1],
            np.stack(earlier),
        )
        return Batch(*(torch.from_numpy(part).to(device) for part in parts))

    def _next(self, positions: Ints) -> Ints:
        """The position of a step of the next action. No line is a target for those of its order."""
        if not len(self.further_lines):
            return positions + 1
        action = self._actions.searchsorted(positions, "right")
        first, sizes = self._actions[action], self._actions[action + 1] - self._actions[action]
        return np.asarray(first + torch.randint(2**31, positions.shape).numpy() % sizes.clip(1))

    def _blends(self, steps: Ints) -> tuple[Ints, Floats]:
        """The item rows and weights that make up each step: one item, or a query's matches."""
        is_query = steps < 0
        shape = *steps.shape, MATCHES if is_query.any() else 1
        rows, shares = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        rows[..., 0], shares[..., 0] = steps, 1
        if is_query.any():
            queries = -1 - steps[is_query]
            rows[is_query], shares[is_query] = self.query_rows[queries], self.query_shares[queries]
        return rows, shares


def by_length(spans: Ints, batch_size: int) -> list[Ints]:
    """Length bucketing: batches of about `batch_size` steps, from spans of like length, so that
    little is padding."""
    if not len(spans):
        return []
    lengths = spans[:, 1] - spans[:, 0]
    order = np.argsort(lengths, kind="stable")
    batches = np.cumsum(lengths[order]) // batch_size
    return np.split(spans[order], np.flatnonzero(np.diff(batches)) + 1)
