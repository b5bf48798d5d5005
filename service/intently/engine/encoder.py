"""Histories in, intent vectors out."""

from collections.abc import Sequence

from intently.bundle.bundle import Bundle
from intently.bundle.vocabulary import Step
from intently.config.settings import Device
from intently.engine.padded import Padded
from intently.engine.runtime import Graph
from intently.engine.stock import Stock
from intently.util.arrays import Floats


class Encoder:
    def __init__(self, bundle: Bundle, stock: Stock, device: Device) -> None:
        self.graph, self._window = Graph(bundle.encoder, device), bundle.manifest.window
        self._inputs, self._vocabulary = stock.vectors.inputs, stock.vocabulary

    def __call__(self, histories: Sequence[Sequence[Step]]) -> tuple[Floats, Padded]:
        """The intents [B, K, D], and the steps that they were read from."""
        steps = Padded.of(histories, self._window, self._vocabulary)
        inputs = {
            "items": steps.vectors(self._inputs),
            "context": steps.context,
            "real": steps.real,
        }
        return self.graph(inputs), steps
