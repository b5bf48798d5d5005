"""The training loop that every model shares, with early stopping."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from intently.config.training import FitConfig
from intently.errors import InputError
from intently.util.arrays import Ints
from intently_training.trainer import distributed
from intently_training.trainer.optimiser import Optimiser
from intently_training.trainer.progress import ProgressCallback

_WARM_UP = 0.03
"""The share of training over which the learning rate rises. Chosen by judgement."""
_AS_GOOD = 0.98
"""An epoch with this share of the best score counts as level with it, and is preferred, as it has
had more training. Chosen by judgement."""


class Task(nn.Module, ABC):
    """A model with its data and its loss."""

    @abstractmethod
    def epoch(self, batch_size: int) -> Sequence[Ints]:
        """Begin an epoch, and return the indices of each of its batches."""

    @abstractmethod
    def forward(self, indices: Ints) -> Tensor:
        """The loss of the batch with these indices."""

    def matrices(self) -> list[Tensor]:
        """The weight matrices that Muon may train, in place of AdamW."""
        return []


def fit(
    task: Task,
    config: FitConfig,
    on_progress: ProgressCallback,
    validate: Callable[[], float] | None = None,
    patience: int = 1,
) -> list[float]:
    """Train in place. With `validate`, stop early, keep the best epoch and return every score."""
    if distributed.world_size() > 1 and distributed.rank() == 0:
        distributed.broadcast(distributed.serialise((task, config)))
    optimiser = Optimiser(task, task.matrices(), config)
    scores: list[float] = []
    best, remark = None, ""
    for epoch in range(config.epochs):
        batches = distributed.broadcast(task.eval().epoch(config.batch_size))
        task.train()
        for step, indices in enumerate(batches, start=1):
            done = (epoch + (step - 0.5) / len(batches)) / config.epochs
            loss = task(distributed.shard(indices))
            if not loss.isfinite():
                raise InputError(
                    f"Training failed at step {step} of epoch {epoch + 1}: the loss is not finite, "
                    f"so no model was published. Lower fit.learning_rate, now "
                    f"{config.learning_rate:g}, with --set."
                )
            task.zero_grad()
            loss.backward()
            distributed.average_gradients(task.parameters())
            optimiser.step(config.learning_rate * _schedule(done))
            on_progress(done, f"epoch {epoch + 1}{remark}")
        task.eval()
        is_stale = False
        if validate:
            scores.append(validate())
            remark = f", held-out NDCG@50 {scores[-1]:.4f}"
            if scores[-1] >= _AS_GOOD * max(scores):
                best = copy.deepcopy(task.state_dict()) if epoch + 1 < config.epochs else None
            is_stale = max(scores[-patience:]) < _AS_GOOD * max(scores)
        if distributed.broadcast(is_stale):
            break
    if best:
        task.load_state_dict(best)
    task.zero_grad()
    return scores


def follow(device: torch.device) -> None:
    """In a distributed run, join each of rank 0's fits until it has no more."""
    message: bytes | None
    while message := distributed.broadcast(None):
        task, config = distributed.deserialise(message, device)
        fit(task.to(device), config, lambda *_: None)


def _schedule(done: float) -> float:
    """The learning rate's factor when the share `done` is trained: linear warm-up, cosine decay."""
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
