"""Default hyperparameters that follow from the size and density of the data."""

from typing import Final

import numpy as np

from intently.config.presets import Tree
from intently_training.data.sequences import Sequences

RARE_REPEATS: Final = 0.01
"""Below this share of repeats, nothing is learnt about offering an item again. Chosen by
judgement."""
_MANY_ITEMS: Final = 50_000
"""Above this many items, id embeddings get sparse gradients. Chosen by judgement."""


def defaults_for(sequences: Sequences, items: int, repeats: float, timed: bool = False) -> Tree:
    """The default settings for a log in which the share `repeats` of targets were already seen.

    On ML-1M, which is dense, gated blocks, Muon and two intents each gained about .004 in
    validation NDCG@10, and the last fit's near-full softmax .003. On MovieTweetings, trending
    candidates raised it from .093 to .166. The other values are round ones, chosen by judgement on
    the validation events of the logs in docs/accuracy.md; no measurement of any one is on record.
    """
    transitions = sequences.transitions
    # With many events an item there is more to learn, and less risk of learning it by heart.
    is_long = np.quantile(sequences.lengths, 0.75) > 50
    is_dense = bool(transitions / items > (30 if is_long else 100))
    # Small logs get small batches and more epochs, so that they too get enough updates.
    batch_size = int(np.clip(transitions // 40, 128, 2048))
    passes = (28 if is_dense else 12) * min(1, 1e6 / transitions) ** 0.5
    epochs = int(np.clip(round(max(passes, 600 * batch_size / transitions)), 2, 100))
    # In a tiny catalogue, a list reaches past the items that ever come next.
    tail = 0.15 if items < 500 else 0
    return {
        "model": {
            "window": 100 if is_long else 50,
            "blocks": 2 if is_dense else 1,
            "width": 96 if is_dense else 64,
            "dropout": 0.2 if is_dense else 0.3,
            "id_dropout": 0 if is_dense else 0.25,
            "gated": is_dense,
            "sparse": items > _MANY_ITEMS,
            "intents": 2 if is_dense else 4,
        },
        "loss": {
            "spare_seen": repeats < RARE_REPEATS,
            "negatives": 512 if items < 5_000 else 768,
            "lookahead": tail,
        },
        "fit": {
            "batch_size": batch_size,
            "epochs": epochs,
            "patience": max(4, epochs // 3),
            "muon": is_dense,
        },
        # A softmax over all items, or nearly, is too slow throughout but sharpens the end.
        "last_fit": {"epochs": 2, "rate_share": 0.1, "negatives": 4096} if is_dense else {},
        "ranker": {
            "neighbours": 32 if items > 4 * _MANY_ITEMS else 256 if is_dense else 64,
            "smoothing": tail,
            "trending": 24 if timed else 0,
        },
    }
