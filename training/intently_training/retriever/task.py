"""Training the retriever: its data, and the losses that its settings switch on."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from intently.bundle.bundle import Bundle
from intently.config.training import Config
from intently.stats.clock import USUAL_HALF_LIFE
from intently.stats.fold import Fold
from intently.util.arrays import Ints
from intently_training.data.items import TrainingItems
from intently_training.data.neighbours import spectral_vectors
from intently_training.data.sequences import Sequences
from intently_training.papers.difsr.loss import PredictAttribute
from intently_training.papers.dssrec.loss import SeqToSeq
from intently_training.papers.iclrec.loss import IntentContrast
from intently_training.papers.unisrec.loss import WORDS_DROPPED, DropContrast, InBatch
from intently_training.papers.unisrec.text_encoder import encode_items
from intently_training.retriever.backbone import block_matrices
from intently_training.retriever.model import Retriever
from intently_training.retriever.next_item import NextItem
from intently_training.retriever.objective import ForwardPass, Objective
from intently_training.trainer import checkpoint
from intently_training.trainer.loop import Task
from intently_training.trainer.machine import uses_bfloat16


class RetrievalTask(Task):
    """The retriever with its training sequences. Its loss is a weighted sum of objectives."""

    def __init__(
        self,
        config: Config,
        training_items: TrainingItems,
        sequences: Sequences,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.model, self.sequences, self._rng = (
            Retriever(config.model, training_items),
            sequences,
            rng,
        )
        self._weighted = list(_objectives(config, training_items, rng))
        self.objectives = nn.ModuleList(objective for _, objective in self._weighted)

    def start_from_log(self, log: pl.DataFrame) -> None:
        """Start ids that have no text from a spectral embedding. From random vectors alone, a model
        can spend most of its epochs on popularity. The two weights were chosen by judgement."""
        tower, item_ids = self.model.tower, self.model.vocabulary.item_ids
        if tower.ids and tower.text is None:
            statistics = Fold.of(log, USUAL_HALF_LIFE).statistics
            start = spectral_vectors(statistics, item_ids, tower.ids.embedding_dim)
            tower.ids.weight.data.mul_(0.5).add_(torch.from_numpy(start), alpha=0.15)

    def go_on_from(self, bundle: Bundle) -> None:
        """Take over an earlier model's weights, although its items may be others."""
        weights, rows = checkpoint.decode(bundle.weights), bundle.vocabulary.rows
        ids = weights.pop("model.tower.ids.weight", None)
        checkpoint.load_fitting(self, weights)
        earlier_rows = [rows.get(item_id, -1) for item_id in self.model.vocabulary.item_ids]
        self.model.tower.go_on_from(torch.tensor(earlier_rows), torch.tensor(bundle.inputs), ids)

    def draw(self, negatives: int) -> None:
        """Switch to another number of negatives."""
        for objective in self.objectives:
            if isinstance(objective, NextItem):
                objective.draws = negatives

    def matrices(self) -> list[Tensor]:
        return block_matrices(self)

    def epoch(self, batch_size: int) -> Sequence[Ints]:
        for _, objective in self._weighted:
            objective.begin_epoch(self.model, self.sequences)
        return self.sequences.epoch(self.model.config.window, batch_size, self._rng)

    def forward(self, chosen: Ints) -> Tensor:
        batch = self.sequences.batch(chosen, self.model.device)
        steps = self.model.inputs(batch)
        # The losses stay in single precision: a logit near 14 would be rounded to a sixteenth.
        with torch.autocast("cuda", torch.bfloat16, enabled=uses_bfloat16(self.model.device)):
            hidden, intents = self.model.encoder.encode(steps, slice(None))
        run = ForwardPass(self.model, batch, steps, hidden.float(), intents.float())
        return torch.stack([weight * objective(run) for weight, objective in self._weighted]).sum()


def _objectives(
    config: Config, training_items: TrainingItems, rng: np.random.Generator
) -> Iterator[tuple[float, Objective]]:
    """The losses that the settings switch on, each with its weight."""
    loss = config.loss
    if loss.next_item:
        yield loss.next_item, NextItem(loss, rng)
    if loss.seq2seq:
        yield loss.seq2seq, SeqToSeq(loss.seq2seq_share)
    if loss.intent_contrast or loss.sequence_contrast:
        yield 1, IntentContrast(loss)
    if loss.in_batch:
        yield loss.in_batch, InBatch()
    if loss.drop_contrast:
        word_dropped = encode_items(
            training_items.texts(), config.model.text_encoder, WORDS_DROPPED
        )
        yield loss.drop_contrast, DropContrast(word_dropped)
    if loss.attributes:
        for values in training_items.attributes:
            yield loss.attributes, PredictAttribute(values, config.model.width)
