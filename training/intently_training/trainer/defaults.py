"""Default hyperparameters that follow from the size and density of the data."""

from typing import Final

import numpy as np

from intently.config.presets import Tree
from intently.config.training import LastFitConfig
from intently_training.data.sequences import Sequences

RARE_REPEATS: Final = 0.01
"""Below this share of repeats, nothing is learnt about offering an item again. Chosen by
judgement."""
_MANY_ITEMS: Final = 50_000
"""Above this many items, id embeddings get sparse gradients. Chosen by judgement."""
_SPARSE, _DENSE = 25, 200
"""The transitions an item at which the settings for sparse and for dense logs hold in full."""


def defaults_for(
    sequences: Sequences, items: int, repeats: float, turnover: float | None = None
) -> Tree:
    """The default settings for a log. Of its held-out targets, the share `repeats` were already
    seen, and the share `turnover` are items that came later than the training set. That is None in
    a log without times.

    Settings slide from those tuned on Amazon's reviews to those tuned on MovieLens. The ones that
    are whole numbers step at different densities, so a little more data changes one at most.
    """
    transitions, length = sequences.transitions, np.quantile(sequences.lengths, 0.75)
    # With many events an item there is more to learn, and less risk of learning it by heart. A long
    # history tells more with each event.
    density = np.log(max(transitions, 1) / items * np.clip(length / 20, 1, 9) ** 0.5)

    def sliding(sparse: float, dense: float) -> float:
        return float(np.interp(density, np.log([_SPARSE, _DENSE]), [sparse, dense]))

    # Small logs get small batches and more epochs, so that they too get enough updates.
    batch_size = int(np.clip(transitions // 40, 128, 2048))
    passes = sliding(12, 28) * min(1, 1e6 / transitions) ** 0.5
    passes /= sequences.steps_in_an_action**0.6  # An order is a target once for each earlier line.
    epochs = int(np.clip(round(max(passes, 600 * batch_size / transitions)), 2, 100))
    in_orders = 1 - 1 / sequences.steps_in_an_action
    unknown = max(turnover or 0, 0.8 * in_orders)
    negatives = round(np.interp(items, [3_000, 10_000], [512, 768]))
    return {
        "model": {
            "window": int(np.clip(length, 50, 100)),
            "blocks": int(sliding(1.4, 2.4)),
            "width": 8 * round(sliding(8, 12)),
            "dropout": sliding(0.3, 0.2),
            "id_dropout": sliding(0.25, 0),
            "gated": sliding(0, 1) > 0.5,
            "sparse": items > _MANY_ITEMS,
            "intents": round(sliding(4, 2)),
        },
        "loss": {
            "spare_seen": repeats < RARE_REPEATS,
            "negatives": negatives,
            # The fewer next items there are to learn from, the more the later ones must add.
            "lookahead": float(np.interp(transitions, [2_000, 30_000], [0.15, 0.04])),
        },
        "fit": {
            "batch_size": batch_size,
            "epochs": epochs,
            "patience": max(4, epochs // 3),
            "muon": sliding(0, 1) > 0.2,
        },
        # A softmax over all items, or nearly, is too slow throughout but sharpens the end.
        "last_fit": {
            "epochs": round(sliding(LastFitConfig.usual_epochs(epochs), 2)),
            "rate_share": sliding(0.33, 0.1),
            "negatives": round(sliding(negatives, 4096)),
        },
        # The faster items come and go, or the larger the orders, the fewer of the good candidates
        # the retriever knows.
        "ranker": {
            "candidates": max(32, round(sliding(56, 80) * (1 - 0.6 * unknown))),
            "trending": round(36 * in_orders if turnover is None else 24 + 40 * turnover),
            "smoothing": 0.05 * (1 - in_orders) if turnover is None else 0,
            # An order has many labels, so its counts are soon learnt, and then learnt by heart.
            "fit": {"epochs": round(12 - 4 * in_orders)},
        },
    }
