"""The one training loop."""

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
from intently_training.trainer.progress import Watcher

_WARM_UP = 0.03
_AS_GOOD = 0.98
"""An epoch within this of the best score is within noise of it, and has had more training."""


class Task(nn.Module, ABC):
    """A model with its data and its loss."""

    @abstractmethod
    def epoch(self, batch_size: int) -> Sequence[Ints]:
        """Begin an epoch, and say what each of its batches is made of."""

    @abstractmethod
    def forward(self, chosen: Ints) -> Tensor:
        """One batch's loss."""

    def matrices(self) -> list[Tensor]:
        """The weight matrices that Muon may train, in place of AdamW."""
        return []


def fit(
    task: Task,
    config: FitConfig,
    watch: Watcher,
    validate: Callable[[], float] | None = None,
    patience: int = 1,
) -> list[float]:
    """Train in place. With `validate`, stop early, keep the best epoch and return every score."""
    if distributed.size() > 1 and distributed.rank() == 0:
        distributed.broadcast(distributed.packed((task, config)))
    optimiser = Optimiser(task, task.matrices(), config)
    scores: list[float] = []
    best, remark = None, ""
    for epoch in range(config.epochs):
        batches = distributed.broadcast(task.eval().epoch(config.batch_size))
        task.train()
        for step, chosen in enumerate(batches, start=1):
            done = (epoch + (step - 0.5) / len(batches)) / config.epochs
            loss = task(distributed.share(chosen))
            if not loss.isfinite():
                raise InputError(
                    f"Training failed at step {step} of epoch {epoch + 1}: the loss is not finite, "
                    f"so no model was published. Lower fit.learning_rate, now "
                    f"{config.learning_rate:g}, with --set."
                )
            task.zero_grad()
            loss.backward()
            distributed.average(task.parameters())
            optimiser.step(config.learning_rate * _schedule(done))
            watch(done, f"epoch {epoch + 1}{remark}")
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
    """In a team, help with each of the leader's fits, until it has no more."""
    message: bytes | None
    while message := distributed.broadcast(None):
        task, config = distributed.unpacked(message, device)
        fit(task.to(device), config, lambda *_: None)


def _schedule(done: float) -> float:
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
