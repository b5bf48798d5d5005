"""The optimiser: AdamW, with SparseAdam for sparse embeddings and optionally Muon for
`matrices`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from intently.config.training import FitConfig
from intently_training.trainer.muon import Muon

_BETAS = 0.9, 0.98
"""Adam's decay rates, as is usual for transformers (Vaswani et al., 2017)."""


class Optimiser:
    def __init__(self, model: nn.Module, matrices: Sequence[Tensor], config: FitConfig) -> None:
        matrices = matrices if config.muon else []
        tables = [m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse]
        others = [weight for weight in model.parameters() if weight not in {*matrices, *tables}]
        self._muon = Muon(matrices, config.weight_decay)
        self._adams: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, betas=_BETAS, weight_decay=config.weight_decay, fused=True),
            *(torch.optim.SparseAdam([table], betas=_BETAS) for table in tables),
        ]

    def step(self, rate: float) -> None:
        for adam in self._adams:
            adam.param_groups[0]["lr"] = rate
            adam.step()
        self._muon.step(rate)
