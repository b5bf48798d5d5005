"""The retrieval model: an item tower, and an encoder from item vectors to intents."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from intently_training.config import ModelConfig
from intently_training.data.catalogue import Catalogue
from intently_training.data.sequences import Batch
from intently_training.model.backbone import Backbone
from intently_training.model.intents import AnchoredIntents
from intently_training.model.layers import ages
from intently_training.model.tower import ItemTower


class HistoryEncoder(nn.Module):
    """Reads vectors, not ids, so anything with a vector can be a step: a query, a new item."""

    def __init__(self, config: ModelConfig, kinds: int) -> None:
        super().__init__()
        self.backbone = Backbone(config, kinds)
        self.head = AnchoredIntents(config)
        self.temperature = config.temperature

    def forward(self, items: Tensor, context: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The served graph: intents [B, K, D] and anchors [B, K] after the newest step."""
        intents, anchors = self._encode(items, context, real, slice(-1, None))
        return intents[:, 0], anchors[:, 0]

    def at_every_step(self, items: Tensor, context: Tensor, real: Tensor) -> Tensor:
        """Intents [B, L, K, D]."""
        return self._encode(items, context, real, slice(None))[0]

    def _encode(
        self, items: Tensor, context: Tensor, real: Tensor, steps: slice
    ) -> tuple[Tensor, Tensor]:
        age, mask = ages(real)
        hidden = self.backbone(items, context, age, mask)
        intents, anchors = self.head(hidden, items, age[steps], mask[:, steps])
        return intents / self.temperature, anchors


class Retriever(nn.Module):
    def __init__(self, config: ModelConfig, catalogue: Catalogue) -> None:
        super().__init__()
        self.config, self.vocabulary = config, catalogue.vocabulary
        self.tower = ItemTower(config, catalogue)
        self.encoder = HistoryEncoder(config, len(self.vocabulary.types))

    @property
    def device(self) -> torch.device:
        return self.tower.ids.weight.device

    def inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """What the encoder reads of a batch."""
        distinct, where = batch.rows.unique(return_inverse=True)
        blended = (embedding(where, self.tower(distinct)) * batch.shares[..., None]).sum(-2)
        return blended, batch.context, batch.real

    def keys(self, rows: Tensor) -> Tensor:
        """[N, D] The vectors that intents are scored against."""
        return normalize(self.tower(rows), dim=-1)

    def all_rows(self) -> Tensor:
        return torch.arange(len(self.vocabulary.item_ids), device=self.device)
