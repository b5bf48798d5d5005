"""The interface of the retriever's losses."""

from typing import NamedTuple

from torch import Tensor, nn

from intently_training.data.sequences import Batch, Sequences
from intently_training.retriever.model import Retriever, Steps


class ForwardPass(NamedTuple):
    """One batch's forward pass, which all losses share."""

    model: Retriever
    batch: Batch
    steps: Steps
    hidden: Tensor
    """[B, L, D] The backbone's hidden states."""
    intents: Tensor
    """[B, L, K, D] The intents after each step, already divided by the temperature."""


class Objective(nn.Module):
    """A loss, computed from a `ForwardPass`. None of its parameters is exported."""

    def begin_epoch(self, model: Retriever, sequences: Sequences) -> None:
        pass
