"""What a loss is given."""

from typing import NamedTuple

from torch import Tensor, nn

from intently_training.data.sequences import Batch, Sequences
from intently_training.retriever.model import Retriever, Steps


class Pass(NamedTuple):
    """One batch through the model. Every loss starts from it."""

    model: Retriever
    batch: Batch
    steps: Steps
    hidden: Tensor
    """[B, L, D]"""
    intents: Tensor
    """[B, L, K, D], already over the temperature."""


class Objective(nn.Module):
    """Called with a `Pass`, it gives a loss. None of its parameters is exported."""

    def begin_epoch(self, model: Retriever, sequences: Sequences) -> None:
        pass
