"""The sequence encoder: histories in, intent vectors out."""

from collections.abc import Sequence

from intently.bundle.bundle import Bundle
from intently.bundle.steps import Steps
from intently.catalogue.index import CatalogueIndex
from intently.config.settings import Device
from intently.engine.padding import PaddedSteps
from intently.engine.runtime import Graph
from intently.util.arrays import Floats


class Encoder:
    def __init__(self, bundle: Bundle, index: CatalogueIndex, device: Device) -> None:
        self.graph, self._window = Graph(bundle.encoder, device), bundle.manifest.window
        self._inputs, self._text_index = index.vectors.inputs, index.vocabulary.text_index

    def __call__(self, histories: Sequence[Steps]) -> tuple[Floats, PaddedSteps]:
        """The intents [B, K, D], and the steps that they were read from."""
        steps = PaddedSteps.of(histories, self._window, self._text_index)
        inputs = {
            "items": steps.vectors(self._inputs),
            "context": steps.context,
            "real": steps.mask,
        }
        return self.graph(inputs), steps
