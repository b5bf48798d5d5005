"""Histories in, intent vectors out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intently.contract.arrays import Bools, Floats, Ints
from intently.contract.bundle import Bundle
from intently.contract.history import QUERY, Step, Vocabulary
from intently.contract.settings import Device
from intently.engine.runtime import Graph
from intently.engine.stock import Stock
from intently.engine.vectors import Table


class Reading(NamedTuple):
    """Of B histories, padded on the left to L steps."""

    intents: Floats
    """[B, K, D]"""
    steps: Floats
    """[B, L, W] Each step as the encoder read it."""


class Encoder:
    def __init__(self, bundle: Bundle, stock: Stock, device: Device) -> None:
        self.graph, self._window = Graph(bundle.encoder, device), bundle.manifest.window
        self._inputs, self._vocabulary = stock.vectors.inputs, stock.vocabulary

    def __call__(self, histories: Sequence[Sequence[Step]]) -> Reading:
        histories = [steps[-self._window :] for steps in histories]
        length = max(map(len, histories))
        numbers, real, items = lay_out(histories, length, self._inputs, self._vocabulary)
        (intents,) = self.graph({"items": items, "context": numbers[..., 1:], "real": real})
        return Reading(intents, items)


def lay_out(
    histories: Sequence[Sequence[Step]], length: int, table: Table, vocabulary: Vocabulary
) -> tuple[Ints, Bools, Floats]:
    """Pad on the left. Gives row, kind and gap [B, L, 3], which steps are real, and each step's
    row of `table`; for a query, the blend of its matches' rows."""
    numbers = np.zeros((len(histories), length, 3), np.int64)
    real = np.zeros((len(histories), length), np.bool_)
    for user, steps in enumerate(histories):
        numbers[user, -len(steps) :] = [step[:3] for step in steps]
        real[user, -len(steps) :] = True
    vectors = table[numbers[..., 0]]
    for user, steps in enumerate(histories):
        for position, step in enumerate(steps, start=-len(steps)):
            if step.row == QUERY:
                rows, shares = vocabulary.match(step.event.query)
                vectors[user, position] = shares @ table[rows]
    return numbers, real, vectors
