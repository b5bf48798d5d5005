"""Drawing the items that a batch's targets compete with."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from intently.contract.arrays import Ints


class Negatives(NamedTuple):
    rows: Tensor
    """[N] Distinct."""
    log_chance: Tensor
    """[items] Of being drawn. Taken off a logit, it leaves the model no need to undo the bias."""


class Sampler:
    """Draws popular items more often, because they hold more of the softmax."""

    def __init__(self, counts: Ints, draws: int, device: torch.device) -> None:
        weights = (counts + 1.0) ** 0.75
        shares = weights / weights.sum()
        self._draws, self._ends, self._device = draws, np.cumsum(shares)[:-1], device
        self._takes_all = len(counts) <= draws
        chance = np.ones(len(counts)) if self._takes_all else 1 - (1 - shares) ** draws
        self._log_chance = torch.tensor(np.log(chance), dtype=torch.float32, device=device)

    def draw(self, rng: np.random.Generator) -> Negatives:
        if self._takes_all:
            rows = np.arange(len(self._log_chance))
        else:
            rows = np.unique(np.searchsorted(self._ends, rng.random(self._draws)))
        return Negatives(torch.from_numpy(rows).to(self._device), self._log_chance)
