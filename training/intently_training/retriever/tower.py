"""The item tower: from an item's id, text and attributes to its vector. Not in the ONNX graph."""

import torch
from torch import Tensor, nn

from intently.config.training import ModelConfig
from intently.errors import InputError
from intently.util.arrays import BYTE_SCALE
from intently_training.data.items import TrainingItems
from intently_training.papers.difsr.embedding import AttributeEmbedding
from intently_training.papers.unisrec.adaptor import WhiteningExperts
from intently_training.papers.unisrec.text_encoder import encode_items


class ItemTower(nn.Module):
    """An item's vector is its id embedding plus a projection of its text; either is optional. Id
    dropout hides some ids in training, so that text alone can stand for an item."""

    text: Tensor | None

    def __init__(self, config: ModelConfig, training_items: TrainingItems) -> None:
        super().__init__()
        shape = len(training_items), config.width
        self.ids = nn.Embedding(*shape, sparse=config.sparse) if config.ids else None
        if self.ids:
            nn.init.normal_(self.ids.weight, std=0.02)
        self.id_dropout = config.id_dropout
        self.adaptor: nn.Module
        text = None
        if config.text == "encoder":
            text = torch.from_numpy(encode_items(training_items.texts(), config.text_encoder))
            self.adaptor = WhiteningExperts(text.shape[1], config.width, config.experts)
        elif config.text == "tfidf" and training_items.content:
            text = torch.from_numpy(training_items.content.vectors)
            self.adaptor = nn.Linear(text.shape[1], config.width, bias=False)
        elif not config.ids:
            raise InputError("Without ids, items need text. Give --items a file with titles.")
        self.register_buffer("text", text, persistent=False)
        tables = training_items.attributes if config.fusion != "none" else []
        self.attributes = nn.ModuleList(
            AttributeEmbedding(torch.from_numpy(table), config.attribute_width) for table in tables
        )

    def forward(self, rows: Tensor, text: Tensor | None = None) -> Tensor:
        """Item rows [N] -> [N, W]: the item's vector, D long, then an embedding for each
        attribute."""
        return torch.cat(
            [self.vectors(rows, text), *(attribute(rows) for attribute in self.attributes)], -1
        )

    def vectors(self, rows: Tensor, text: Tensor | None = None) -> Tensor:
        """Item rows [N] -> vectors [N, D]. `text` [N, T] replaces the items' stored text
        vectors."""
        parts = [self.ids(rows)] if self.ids else []
        if self.text is not None:
            text = self.text[rows] if text is None else text
            text = text if text.is_floating_point() else text / BYTE_SCALE
            if self.training and parts:
                is_dropped = torch.rand(len(rows), device=rows.device) < self.id_dropout
                parts[0] = parts[0] * ~(is_dropped & (text[:, :8] != 0).any(1))[:, None]
            parts.append(self.adaptor(text))
        return torch.stack(parts).sum(0)
