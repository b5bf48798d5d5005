"""The one training loop."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch

from intently.contract.errors import InputError
from intently_training.config import FitConfig
from intently_training.data.negatives import Sampler
from intently_training.data.sequences import Sequences
from intently_training.model.retriever import Retriever
from intently_training.objectives.next_item import next_item_loss
from intently_training.progress import Watcher

_WARM_UP = 0.03
_AS_GOOD = 0.98
"""An epoch within this of the best score is within noise of it, and has had more training."""


def fit(
    model: Retriever,
    sequences: Sequences,
    config: FitConfig,
    rng: np.random.Generator,
    watch: Watcher,
    validate: Callable[[], float] | None = None,
) -> list[float]:
    """Train in place. With `validate`, stop early, keep the best epoch and return every score."""
    optimiser = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True
    )
    counts = sequences.counts(len(model.vocabulary.item_ids))
    sampler = Sampler(counts, config.negatives, model.device)
    scores: list[float] = []
    best, remark = None, ""
    for epoch in range(config.epochs):
        model.train()
        batches = sequences.epoch(model.config.window, config.batch_steps, rng)
        for step, spans in enumerate(batches, start=1):
            done = (epoch + (step - 0.5) / len(batches)) / config.epochs
            optimiser.param_groups[0]["lr"] = config.learning_rate * _schedule(done)
            batch = sequences.batch(spans, model.device)
            loss = next_item_loss(model, batch, sampler.draw(rng))
            if not loss.isfinite():
                raise InputError(
                    f"Training failed at step {step} of epoch {epoch + 1}: the loss is not finite, "
                    f"so no model was published. Lower fit.learning_rate, now "
                    f"{config.learning_rate:g}, with --set."
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            watch(done, f"epoch {epoch + 1}{remark}")
        model.eval()
        if validate:
            scores.append(validate())
            remark = f", held-out NDCG@50 {scores[-1]:.4f}"
            if scores[-1] >= _AS_GOOD * max(scores):
                best = copy.deepcopy(model.state_dict())
            elif max(scores[-config.patience :]) < _AS_GOOD * max(scores):
                break
    if best:
        model.load_state_dict(best)
    return scores


def _schedule(done: float) -> float:
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
