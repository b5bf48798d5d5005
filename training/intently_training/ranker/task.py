"""Training the ranker on held-out cases, with the candidates and features that serving makes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from intently.config.training import RankerConfig
from intently.domain.events import meaning
from intently.engine.engine import REQUESTS_AT_ONCE, Engine
from intently.engine.request import Request
from intently.schemas.lists import ListOptions
from intently.util.arrays import Ints
from intently_training.data.splits import Case
from intently_training.papers.sesrec.loss import Alignment, split_loss
from intently_training.ranker.model import Ranker
from intently_training.retriever.backbone import block_matrices
from intently_training.retriever.layers import MASKED, masked_softmax
from intently_training.trainer.loop import Task
from intently_training.trainer.progress import ProgressCallback


class Examples:
    """The ranker's training set: features of the cases whose target is among their candidates. The
    other cases teach a ranker nothing."""

    def __init__(
        self,
        engine: Engine,
        cases: Sequence[Case],
        exclude_seen: bool,
        on_progress: ProgressCallback,
    ):
        parts, rows, inputs = [], engine.vocabulary.rows, engine.ranker.inputs
        assert inputs
        self.features = inputs.slices
        """Where each feature is in the ranker's inputs."""
        options = ListOptions.model_construct(k=1, exclude_seen=exclude_seen)
        for first in range(0, len(cases), REQUESTS_AT_ONCE):
            chunk = cases[first : first + REQUESTS_AT_ONCE]
            target_of = {engine.start(Request(options, case.events)): case.target for case in chunk}
            ranked = [pending for pending in target_of if pending.scorer == "ranker"]
            for batch in engine.ranker.batches(ranked):
                targets = [target_of[pending] for pending in batch.lists]
                target_rows = np.array([rows.get(target.item_id, -2) for target in targets])
                weights = np.array([meaning(target.type).weight for target in targets], np.float32)
                part = inputs(batch) | {"valid": batch.rows >= 0, "weights": weights}
                part["is_target"] = batch.rows == target_rows[:, None]
                hits = part["is_target"].any(axis=1)
                parts.append(part := {name: array[hits] for name, array in part.items()})
                part["pairs"] = part["pairs"].astype(np.float16)  # It is most of the memory.
            on_progress(first / len(cases), "finding candidates")
        self._arrays = {
            name: _pad_and_concatenate([part.pop(name) for part in parts])
            for name in (list(parts[0]) if parts else ())
        }

    def __len__(self) -> int:
        return len(self._arrays.get("weights", ()))

    def batch(
        self, indices: Ints, device: torch.device
    ) -> tuple[dict[str, Tensor], Tensor, Tensor, Tensor]:
        """The ranker's inputs, the mask of candidates that are not padding, the one-hot targets,
        and each example's weight."""
        inputs = {name: array[indices].to(device) for name, array in self._arrays.items()}
        inputs["pairs"] = inputs["pairs"].float()
        return inputs, inputs.pop("valid"), inputs.pop("is_target"), inputs.pop("weights")


def _pad_and_concatenate(parts: Sequence[NDArray[Any]]) -> Tensor:
    """Concatenate arrays along the first axis, padding the other axes with zeros on the left."""
    shape = np.max([part.shape[1:] for part in parts], axis=0).astype(int)
    stacked, first = np.zeros((sum(map(len, parts)), *shape), parts[0].dtype), 0
    for part in parts:
        stacked[first : first + len(part), *(slice(-n, None) for n in part.shape[1:])] = part
        first += len(part)
    return torch.from_numpy(stacked)


class RankingTask(Task):
    """Listwise softmax cross-entropy over each case's candidates, with labels smoothed towards the
    retriever's distribution."""

    def __init__(self, config: RankerConfig, examples: Examples, rng: np.random.Generator) -> None:
        super().__init__()
        self._config, self._examples, self._rng = config, examples, rng
        self.model = Ranker(config, self.sample())
        # A log without repeats leaves their weights as they start.
        torch.nn.init.zeros_(self.model.from_candidate.weight[:, examples.features["repeats"]])
        self.alignment = Alignment()

    def sample(self) -> dict[str, Tensor]:
        """A small batch of inputs, which sizes the model and checks its export."""
        return self._examples.batch(np.arange(len(self._examples))[:50], torch.device("cpu"))[0]

    def matrices(self) -> list[Tensor]:
        return block_matrices(self)

    def epoch(self, batch_size: int) -> Sequence[Ints]:
        count = len(self._examples)
        return np.array_split(self._rng.permutation(count), -(-count // batch_size))

    def forward(self, indices: Ints) -> Tensor:
        inputs, valid, is_target, weights = self._examples.batch(
            indices, self.model.retriever_weight.device
        )
        logits, encoded = self.model.logits(*inputs.values())
        retriever_probabilities = masked_softmax(inputs["logits"], valid)
        soft_labels = is_target.float().lerp(retriever_probabilities, self._config.smoothing)
        loss = cross_entropy(logits.masked_fill(~valid, MASKED), soft_labels * weights[:, None])
        if encoded:
            loss = loss + self._config.alignment * self.alignment(encoded)
            loss = loss + self._config.triplet * split_loss(encoded)
        return loss
