"""Histories in, intent vectors out."""

from collections.abc import Sequence

import numpy as np

from intently.contract.arrays import Bools, Floats, Ints
from intently.contract.bundle import Bundle
from intently.contract.history import QUERY, Step, Vocabulary
from intently.contract.settings import Device
from intently.engine.runtime import Graph


class Encoder:
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.graph = Graph(bundle.encoder, device)
        self._inputs, self._vocabulary = bundle.inputs, bundle.vocabulary

    def __call__(self, histories: Sequence[Sequence[Step]]) -> tuple[Floats, Ints]:
        """Intents [B, K, D], and each one's main step [B, K], counted back from -1, the newest."""
        length = max(map(len, histories))
        numbers, real, items = lay_out(histories, length, self._inputs, self._vocabulary)
        intents, anchors = self.graph({"items": items, "context": numbers[..., 1:], "real": real})
        return intents, anchors - length


def lay_out(
    histories: Sequence[Sequence[Step]], length: int, table: Floats, vocabulary: Vocabulary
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
