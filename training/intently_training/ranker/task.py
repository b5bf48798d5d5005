"""Training the ranker."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from intently.config.training import RankerConfig
from intently.util.arrays import Ints
from intently_training.papers.sesrec.loss import Alignment, split_loss
from intently_training.ranker.examples import Examples
from intently_training.ranker.model import Ranker
from intently_training.retriever.backbone import block_matrices
from intently_training.trainer.loop import Task


class RankingTask(Task):
    """Listwise softmax cross-entropy over each case's candidates, with labels smoothed towards the
    retriever's distribution."""

    def __init__(self, config: RankerConfig, examples: Examples, rng: np.random.Generator) -> None:
        super().__init__()
        self._config, self._examples, self._rng = config, examples, rng
        self.model, self.alignment = Ranker(config, examples.sample()), Alignment()
        self.model.standardise(examples.candidate_features())

    def matrices(self) -> list[Tensor]:
        return block_matrices(self)

    def epoch(self, batch_size: int) -> Sequence[Ints]:
        return self._examples.epoch(batch_size, self._rng)

    def forward(self, indices: Ints) -> Tensor:
        config, device = self._config, self.model.retriever_weight.device
        inputs, labels, offsets = self._examples.minibatch(indices, device)
        logits, encoded = self.model.logits(*inputs.values())
        by_retriever = (inputs["logits"] + offsets).softmax(1) * labels.amax(1, keepdim=True)
        labels = labels.lerp(by_retriever, config.smoothing)
        # A bucket's last minibatch may be small, and must not count as a full one.
        loss = cross_entropy(logits + offsets, labels, reduction="sum") / config.fit.batch_size
        if encoded:
            loss = loss + config.alignment * self.alignment(encoded)
            loss = loss + config.triplet * split_loss(encoded)
        return loss
