"""Defaults that follow from the shape of the data."""

import numpy as np

from intently_training.data.sequences import Sequences
from intently_training.presets import Tree


def defaults_for(sequences: Sequences, items: int) -> Tree:
    transitions = sequences.transitions
    is_dense = transitions / items > 100
    typical_length = np.quantile(sequences.lengths, 0.75)
    # Small logs get small batches and more epochs, so that they too get enough updates.
    batch_steps = int(np.clip(transitions // 40, 128, 2048))
    epochs = max(12 * min(1, 500_000 / transitions) ** 0.3, 600 * batch_steps / transitions)
    epochs = min(round(epochs), 100)
    return {
        "model": {
            "window": 50 if typical_length <= 50 else 100,
            "blocks": 2 if is_dense else 1,
            "dropout": 0.1 if is_dense else 0.3,
        },
        "fit": {"batch_steps": batch_steps, "epochs": epochs, "patience": max(4, epochs // 3)},
    }
