"""The item tower: from an item's id and text to its vector. It is no part of the ONNX graph."""

import torch
from torch import Tensor, nn

from intently_training.config import ModelConfig
from intently_training.data.catalogue import Catalogue


class ItemTower(nn.Module):
    text: Tensor | None

    def __init__(self, config: ModelConfig, catalogue: Catalogue) -> None:
        super().__init__()
        self.ids = nn.Embedding(len(catalogue.vocabulary.item_ids), config.width)
        nn.init.normal_(self.ids.weight, std=0.02)
        text = catalogue.text if config.text else None
        self.register_buffer("text", None if text is None else torch.from_numpy(text), False)
        if text is not None:
            self.adaptor = nn.Linear(text.shape[1], config.width, bias=False)
            self.id_dropout = config.id_dropout

    def forward(self, rows: Tensor) -> Tensor:
        """[N] -> [N, D]"""
        vectors: Tensor = self.ids(rows)
        if self.text is None:
            return vectors
        text = self.text[rows]
        if self.training:
            hidden = torch.rand(len(rows), device=rows.device) < self.id_dropout
            vectors = vectors * ~(hidden & (text[:, 0] != 0))[:, None]
        adapted: Tensor = self.adaptor(text)
        return vectors + adapted
