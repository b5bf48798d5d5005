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

_MOST_FITTED = 50_000
"""Bounds the items that a projection is fitted on."""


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
        self.width, self.id_dropout = config.width, config.id_dropout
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

    @torch.no_grad()
    def go_on_from(self, earlier_rows: Tensor, vectors: Tensor, ids: Tensor | None) -> None:
        """Give items the `vectors` that an earlier model had, of which `ids` were the id
        embeddings. `earlier_rows` has each item's row there, or -1 for a new one."""
        rows = (earlier_rows >= 0).nonzero()[:, 0]
        vectors = vectors[earlier_rows[rows], : self.width]
        from_text = vectors if ids is None else vectors - ids[earlier_rows[rows]]
        if self.text is not None and isinstance(self.adaptor, nn.Linear):
            # Other items give LSA other axes, so the projection is fitted to its earlier results.
            text = self.text[rows[:_MOST_FITTED]] / BYTE_SCALE
            ridge = text.T @ text + 1e-3 * torch.eye(text.shape[1])
            self.adaptor.weight[:] = torch.linalg.solve(ridge, text.T @ from_text[:_MOST_FITTED]).T
        if self.ids:
            self.eval()  # No id is dropped.
            self.ids.weight[rows] += vectors - self.vectors(rows)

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
