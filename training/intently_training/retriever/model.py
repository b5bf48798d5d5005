"""The retrieval model: an item tower, and an encoder from item vectors to intents."""

from collections.abc import Callable
from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from intently.config.training import ModelConfig
from intently.errors import InputError
from intently_training.data.items import Catalogue
from intently_training.data.sequences import Batch
from intently_training.retriever.backbone import Backbone
from intently_training.retriever.intents import HEADS
from intently_training.retriever.layers import ages
from intently_training.retriever.tower import ItemTower
from intently_training.trainer.pretrained import FIXED, Pretrained

_ROWS_AT_ONCE: Final = 32_768


class Steps(NamedTuple):
    """What the encoder reads: see `Bundle.encoder`."""

    items: Tensor
    context: Tensor
    real: Tensor

    def at(self, positions: Tensor, kept: Tensor) -> "Steps":
        """Rearrange each history by `positions` [B, L]; what is not `kept` becomes padding."""
        users = torch.arange(len(positions), device=positions.device)[:, None]
        items, context, real = (part[users, positions] for part in self)
        return Steps(items, context, real & kept)


class HistoryEncoder(nn.Module):
    """Reads vectors, not ids, so anything with a vector can be a step: a query, a new item."""

    def __init__(self, config: ModelConfig, attributes: int = 0) -> None:
        super().__init__()
        self.backbone = Backbone(config, attributes)
        self.head = HEADS[config.head](config)
        self.temperature = config.temperature

    def forward(self, items: Tensor, context: Tensor, real: Tensor) -> Tensor:
        """The served graph: intents [B, K, D] after the newest step."""
        return self.encode(Steps(items, context, real), slice(-1, None))[1][:, 0]

    def encode(self, steps: Steps, after: slice, **options: bool) -> tuple[Tensor, Tensor]:
        """States [B, L, D], and intents [B, Q, K, D] `after` each of the last steps."""
        age, mask = ages(steps.real)
        hidden = self.backbone(steps.items, steps.context, age, mask)
        intents = self.head(hidden, steps.items, age[after], mask[:, after], after, **options)
        return hidden, intents / self.temperature

    def states(self, steps: Steps) -> Tensor:
        hidden: Tensor = self.backbone(steps.items, steps.context, *ages(steps.real))
        return hidden


class Retriever(nn.Module):
    def __init__(self, config: ModelConfig, catalogue: Catalogue) -> None:
        super().__init__()
        self.config, self.vocabulary = config, catalogue.vocabulary
        self.tower = ItemTower(config, catalogue)
        self.encoder = HistoryEncoder(config, len(self.tower.attributes))

    @property
    def device(self) -> torch.device:
        return self.encoder.backbone.exit.weight.device

    def pretrained(self) -> Pretrained:
        # Event types are numbered anew in each log, so what was learnt of them cannot carry over.
        weights = {n: w.cpu().numpy() for n, w in self.state_dict().items() if ".kinds." not in n}
        return Pretrained(self.config.model_dump(include=set(FIXED)), weights)

    def start_from(self, start: Pretrained) -> None:
        """Take the weights, and freeze the blocks: only the items' side adapts to the new log."""
        weights = {name: torch.from_numpy(array) for name, array in start.weights.items()}
        try:
            self.load_state_dict(weights, strict=False)
        except RuntimeError as error:
            raise InputError(
                "The pre-trained weights do not fit. Use the text encoder that they were made with."
            ) from error
        self.encoder.backbone.blocks.requires_grad_(False)

    def inputs(self, batch: Batch) -> Steps:
        distinct, where = batch.rows.unique(return_inverse=True)
        blended = (embedding(where, self.tower(distinct)) * batch.shares[..., None]).sum(-2)
        return Steps(blended, batch.context, batch.real)

    def keys(self, rows: Tensor) -> Tensor:
        """[N, D] The vectors that intents are scored against."""
        return normalize(self.tower.vectors(rows), dim=-1)

    @torch.no_grad()
    def of_all(self, vectors: Callable[[Tensor], Tensor]) -> Tensor:
        """`keys` or `tower` for every item, a part at a time."""
        return torch.cat([vectors(rows) for rows in self.all_rows().split(_ROWS_AT_ONCE)])

    def all_rows(self) -> Tensor:
        return torch.arange(len(self.vocabulary.item_ids), device=self.device)
