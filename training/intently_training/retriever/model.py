"""The retrieval model: an item tower, and an encoder from item vectors to intents."""

from collections.abc import Callable
from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from intently.config.training import ModelConfig
from intently.errors import InputError
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Batch
from intently_training.retriever.backbone import Backbone
from intently_training.retriever.intents import HEADS
from intently_training.retriever.layers import causal_layout
from intently_training.retriever.tower import ItemTower
from intently_training.trainer.pretrained import FIXED, Pretrained

_ROWS_AT_ONCE: Final = 32_768
"""Items embedded at a time, which bounds memory."""


class Steps(NamedTuple):
    """The encoder's input: a batch of histories, padded on the left."""

    items: Tensor
    """[B, L, W] Each step's vector from the item tower."""
    context: Tensor
    """[B, L, 2] Each step's event type id and time-gap bucket."""
    mask: Tensor
    """[B, L] True at steps, False at padding."""

    def at(self, positions: Tensor, kept: Tensor) -> Steps:
        """Rearrange each history by `positions` [B, L]; what is not `kept` becomes padding."""
        users = torch.arange(len(positions), device=positions.device)[:, None]
        items, context, mask = (part[users, positions] for part in self)
        return Steps(items, context, mask & kept)


class HistoryEncoder(nn.Module):
    """The backbone and the intent head. It reads vectors, not ids, so anything with a vector can be
    a step: a query, or a new item."""

    def __init__(self, config: ModelConfig, attributes: int = 0) -> None:
        super().__init__()
        self.backbone = Backbone(config, attributes)
        self.head = HEADS[config.head](config)
        self.temperature = config.temperature

    def forward(self, items: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """The served graph: intents [B, K, D] after the newest step."""
        return self.encode(Steps(items, context, mask), slice(-1, None))[1][:, 0]

    def encode(self, steps: Steps, after: slice, **options: bool) -> tuple[Tensor, Tensor]:
        """Hidden states [B, L, D], and intents [B, Q, K, D] for the Q positions that `after`
        selects. The intents are divided by the temperature."""
        age, attention_mask = causal_layout(steps.mask)
        hidden = self.backbone(steps.items, steps.context, age, attention_mask)
        intents = self.head(
            hidden, steps.items, age[after], attention_mask[:, after], after, **options
        )
        return hidden, intents / self.temperature

    def states(self, steps: Steps) -> Tensor:
        """The backbone's hidden states [B, L, D], without the intent head."""
        hidden: Tensor = self.backbone(steps.items, steps.context, *causal_layout(steps.mask))
        return hidden


class Retriever(nn.Module):
    """A two-tower model. An item's score is its largest inner product with a history's intents."""

    def __init__(self, config: ModelConfig, training_items: TrainingItems) -> None:
        super().__init__()
        self.config, self.vocabulary = config, training_items.vocabulary
        self.tower = ItemTower(config, training_items)
        self.encoder = HistoryEncoder(config, len(self.tower.attributes))

    @property
    def device(self) -> torch.device:
        return self.encoder.backbone.exit.weight.device

    def pretrained(self) -> Pretrained:
        """The weights and settings that transfer to another catalogue."""
        # Event types are numbered anew in each log, so what was learnt of them cannot carry over.
        weights = {n: w.cpu().numpy() for n, w in self.state_dict().items() if ".kinds." not in n}
        return Pretrained(self.config.model_dump(include=set(FIXED)), weights)

    def start_from(self, start: Pretrained) -> None:
        """Load pre-trained weights, and freeze the transformer blocks, as UniSRec's fine-tuning
        does."""
        weights = {name: torch.from_numpy(array) for name, array in start.weights.items()}
        try:
            self.load_state_dict(weights, strict=False)
        except RuntimeError as error:
            raise InputError(
                "The pre-trained weights do not fit. Use the text encoder that they were made with."
            ) from error
        self.encoder.backbone.blocks.requires_grad_(False)

    def inputs(self, batch: Batch) -> Steps:
        """Embed a batch's steps. A search is the weighted sum of its matching items' vectors."""
        distinct, where = batch.rows.unique(return_inverse=True)
        blended = (embedding(where, self.tower(distinct)) * batch.shares[..., None]).sum(-2)
        return Steps(blended, batch.context, batch.mask)

    def item_embeddings(self, rows: Tensor) -> Tensor:
        """[N, D] The unit vectors that intents are scored against."""
        return normalize(self.tower.vectors(rows), dim=-1)

    @torch.no_grad()
    def for_all_items(self, vectors: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `vectors`, such as `item_embeddings`, to every item row, in chunks."""
        return torch.cat([vectors(rows) for rows in self.all_rows().split(_ROWS_AT_ONCE)])

    def all_rows(self) -> Tensor:
        return torch.arange(len(self.vocabulary.item_ids), device=self.device)
