"""Histories in, intent vectors out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intently.contract.arrays import Floats, Ints
from intently.contract.bundle import Bundle
from intently.contract.history import QUERY, Step
from intently.contract.settings import Device
from intently.engine.runtime import open_graph


class Encoder:
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.session = open_graph(bundle.encoder, device)
        self._inputs, self._match = bundle.inputs, bundle.vocabulary.match

    def __call__(self, histories: Sequence[Sequence[Step]]) -> tuple[Floats, Ints]:
        """Intents [B, K, D], and each one's main step [B, K], counted back from -1, the newest."""
        feed = self.feed(histories)
        intents, anchors = self.session.run(None, feed)
        return intents, anchors - feed["real"].shape[1]

    def feed(self, histories: Sequence[Sequence[Step]]) -> dict[str, Any]:
        """The graph's inputs, padded on the left to the longest history."""
        lengths = np.array([len(steps) for steps in histories])
        real = np.arange(lengths.max(), 0, -1) <= lengths[:, None]
        numbers = np.zeros((*real.shape, 3), np.int64)
        numbers[real] = [step[:3] for steps in histories for step in steps]
        items = self._inputs[numbers[..., 0]]
        for user, position in np.argwhere(numbers[..., 0] == QUERY):
            rows, shares = self._match(histories[user][position - real.shape[1]].event.query)
            items[user, position] = shares @ self._inputs[rows]
        return {"items": items, "context": numbers[..., 1:], "real": real}
