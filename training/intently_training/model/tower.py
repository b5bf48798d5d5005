"""The item tower: from an item's id, text and attributes to its vector. Not in the ONNX graph."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from intently.config.training import ModelConfig
from intently.errors import InputError
from intently.util.arrays import BYTE_SCALE
from intently_training.data.catalogue import Catalogue
from intently_training.model.layers import Dropout


class ItemTower(nn.Module):
    text: Tensor | None

    def __init__(self, config: ModelConfig, catalogue: Catalogue) -> None:
        super().__init__()
        shape = len(catalogue), config.width
        self.ids = nn.Embedding(*shape, sparse=config.sparse) if config.ids else None
        if self.ids:
            nn.init.normal_(self.ids.weight, std=0.02)
        self.id_dropout = config.id_dropout
        self.adaptor: nn.Module
        text = None
        if config.text == "encoder":
            text = torch.from_numpy(catalogue.encoded(config.text_encoder))
            self.adaptor = WhiteningExperts(text.shape[1], config.width, config.experts)
        elif config.text == "tfidf" and catalogue.content:
            text = torch.from_numpy(catalogue.content.vectors)
            self.adaptor = nn.Linear(text.shape[1], config.width, bias=False)
        elif not config.ids:
            raise InputError("Without ids, items need text. Give --items a file with titles.")
        self.register_buffer("text", text, persistent=False)
        tables = catalogue.attributes if config.fusion != "none" else []
        self.attributes = nn.ModuleList(
            Attribute(torch.from_numpy(table), config.attribute_width) for table in tables
        )

    def forward(self, rows: Tensor, text: Tensor | None = None) -> Tensor:
        """[N] -> [N, W]: the item's vector, D long, then one for each attribute."""
        return torch.cat([self.vectors(rows, text), *(own(rows) for own in self.attributes)], -1)

    def vectors(self, rows: Tensor, text: Tensor | None = None) -> Tensor:
        """[N] -> [N, D]. `text` [N, T] stands in for the items' own."""
        parts = [self.ids(rows)] if self.ids else []
        if self.text is not None:
            text = self.text[rows] if text is None else text
            text = text if text.is_floating_point() else text / BYTE_SCALE
            if self.training and parts:
                hidden = torch.rand(len(rows), device=rows.device) < self.id_dropout
                parts[0] = parts[0] * ~(hidden & (text[:, :8] != 0).any(1))[:, None]
            parts.append(self.adaptor(text))
        return torch.stack(parts).sum(0)


class WhiteningExperts(nn.Module):
    """UniSRec's adaptor: each expert shifts and projects the text, and a noisy gate mixes them."""

    def __init__(self, text_width: int, width: int, experts: int) -> None:
        super().__init__()
        self.shifts = nn.Parameter(torch.zeros(experts, 1, text_width))
        self.projections = nn.Parameter(0.02 * torch.randn(experts, text_width, width))
        self.gate = nn.Parameter(torch.zeros(text_width, experts))
        self.noise = nn.Parameter(torch.zeros(text_width, experts))
        self.dropout = Dropout(0.1)

    def forward(self, text: Tensor) -> Tensor:
        logits = text @ self.gate  # [N, G]
        if self.training:
            logits = logits + torch.randn_like(logits) * (softplus(text @ self.noise) + 0.01)
        projected = torch.einsum("nt,gtd->ngd", self.dropout(text), self.projections)
        whitened = projected - (self.shifts @ self.projections)[:, 0]
        return (logits.softmax(-1)[..., None] * whitened).sum(1)


class Attribute(nn.Module):
    """The sum of the vectors of an item's values in one field."""

    values: Tensor

    def __init__(self, values: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("values", values, persistent=False)
        self.table = nn.EmbeddingBag(int(values.max()) + 1, width, mode="sum", padding_idx=0)
        nn.init.normal_(self.table.weight, std=0.3)

    def forward(self, rows: Tensor) -> Tensor:
        summed: Tensor = self.table(self.values[rows])
        return summed
