"""The ranker's training set: replayed cases, with serving's own candidates and features."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Any, Final, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from intently.bundle.bundle import Bundle
from intently.config.training import RankerConfig
from intently.domain.events import meaning
from intently.engine.batch import Batch
from intently.engine.engine import REQUESTS_AT_ONCE, Engine
from intently.schemas.lists import ListOptions
from intently.util.arrays import Floats, Ints
from intently_training.data.cases import Case
from intently_training.data.replay import Replay
from intently_training.data.splits import LOOKAHEAD_DECAY
from intently_training.retriever.layers import MASKED
from intently_training.trainer.progress import ProgressCallback

_MOST_UPCOMING: Final = 10
_MOST_LINES: Final = 30
"""A longer order is labelled by a sample of its lines, which leaves room for negatives."""
_BY_STEP: Final = frozenset({"pairs", "matches", "context", "real", "items", "words"})
"""The inputs whose second axis is the history's steps."""

Arrays = dict[str, NDArray[Any]]


class Minibatch(NamedTuple):
    inputs: dict[str, Tensor]
    labels: Tensor
    """[B, C] Each candidate's share of its example's weight."""
    offsets: Tensor
    """[B, C] Added to the logits: the logQ correction, or MASKED at padding."""


class Examples:
    """The cases whose target is among their candidates. The others teach a ranker nothing.

    They are kept in buckets by the length of their history, so that none is padded.
    """

    def __init__(
        self,
        config: RankerConfig,
        replay: Replay,
        bundle: Bundle,
        cases: Sequence[Case],
        exclude_seen: bool,
        on_progress: ProgressCallback,
    ) -> None:
        options, done = ListOptions.model_construct(k=1, exclude_seen=exclude_seen), 0
        by_length: dict[int, list[Arrays]] = defaultdict(list)
        rng = np.random.default_rng(0)
        for engine, numbers in replay.steps(bundle, cases):
            for chunk in batched((cases[number] for number in numbers), REQUESTS_AT_ONCE):
                case_of = {engine.start(case.request(options)): case for case in chunk}
                for batch in engine.ranker.batches([p for p in case_of if p.scorer == "ranker"]):
                    arrays = _arrays(config, engine, batch, [case_of[p] for p in batch.lists], rng)
                    lengths = arrays["real"].sum(axis=1) * arrays["labels"].any(axis=1)
                    for length in set(lengths.tolist()) - {0}:
                        by_length[length].append(_part(arrays, lengths == length, length))
                on_progress((done := done + len(chunk)) / len(cases), "finding candidates")
        self._buckets = [_joined(by_length.pop(length)) for length in sorted(by_length)]
        self._starts = np.cumsum([0, *(len(bucket["labels"]) for bucket in self._buckets)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def epoch(self, batch_size: int, rng: np.random.Generator) -> list[Ints]:
        """Shuffled minibatches of example numbers, each from one bucket."""
        batches = [
            numbers
            for first, size in zip(self._starts, np.diff(self._starts), strict=False)
            for numbers in np.array_split(first + rng.permutation(size), -(-size // batch_size))
        ]
        return [batches[number] for number in rng.permutation(len(batches))]

    def minibatch(self, numbers: Ints, device: torch.device) -> Minibatch:
        bucket = self._starts.searchsorted(numbers[0], "right") - 1
        places = torch.from_numpy(numbers - self._starts[bucket])
        arrays = {n: a.index_select(0, places).to(device) for n, a in self._buckets[bucket].items()}
        arrays["pairs"] = arrays["pairs"].float()
        return Minibatch(arrays, arrays.pop("labels"), arrays.pop("offsets"))

    def sample(self) -> dict[str, Tensor]:
        """A few of the longest examples' inputs, which size the model and check its export."""
        return self.minibatch(
            np.resize(np.arange(*self._starts[-2:]), 50), torch.device("cpu")
        ).inputs

    def candidate_features(self) -> Tensor:
        """[N, F] The features of the candidates of some examples from each bucket."""
        sample = slice(None, None, 1 + len(self) // 20_000)
        parts = ((bucket["own"][sample], bucket["offsets"][sample]) for bucket in self._buckets)
        return torch.cat(
            [features.transpose(1, 2)[offsets > MASKED] for features, offsets in parts]
        )


def _arrays(
    config: RankerConfig,
    engine: Engine,
    batch: Batch,
    cases: Sequence[Case],
    rng: np.random.Generator,
) -> Arrays:
    """The inputs, labels and offsets of a sample of each case's candidates."""
    assert engine.ranker.inputs
    labels = _labels(config, engine, batch, cases)
    places, offsets = _sampled(config.sampled, engine, batch, labels, rng)
    arrays = engine.ranker.inputs(batch.at(places))
    arrays["pairs"] = arrays["pairs"].astype(np.float16)  # It is most of the memory.
    return arrays | {"labels": np.take_along_axis(labels, places, axis=1), "offsets": offsets}


def _labels(config: RankerConfig, engine: Engine, batch: Batch, cases: Sequence[Case]) -> Floats:
    """[B, C] Soft labels: the next item, and a little of those after it, which orders the rest of a
    list; or the lines of the next order. They are all zero if what came next is no candidate."""
    later = config.lookahead * (1 - LOOKAHEAD_DECAY) * LOOKAHEAD_DECAY ** np.arange(_MOST_LINES - 1)
    upcoming = np.full((len(cases), _MOST_LINES), -2)
    shares = np.tile(np.append(1, later), (len(cases), 1))
    is_next = np.tile(np.arange(_MOST_LINES) == 0, (len(cases), 1))
    for number, case in enumerate(cases):
        item_ids = case.upcoming(_MOST_UPCOMING)[:_MOST_LINES]
        upcoming[number, : len(item_ids)] = [engine.vocabulary.rows.get(i, -2) for i in item_ids]
        if case.order:  # A large order weighs more than a small one, but less than its lines would.
            shares[number], is_next[number] = len(item_ids) ** -0.5, True
    is_upcoming = upcoming[:, :, None] == batch.rows[:, None]
    is_found = (is_upcoming.any(axis=2) & is_next).any(axis=1)
    weights = is_found * [meaning(case.target.type).weight for case in cases]
    return np.asarray((shares[:, None] @ is_upcoming)[:, 0] * weights[:, None], np.float32)


def _sampled(
    count: int, engine: Engine, batch: Batch, labels: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """[B, count] The places of the labelled candidates and of a sample of the others, and the
    offsets that correct for it. This is priority sampling, which favours the likely rivals."""
    is_candidate = batch.rows >= 0
    scores = batch.logits, engine.model.counts.trending(batch.rows)
    ranks = (np.where(is_candidate, -score, np.inf).argsort().argsort() for score in scores)
    weights = (0.03 + sum(1 / (4 + rank) for rank in ranks) + 1e6 * (labels > 0)) * is_candidate
    priorities = weights / (1 - rng.random(weights.shape))
    order = (-priorities).argsort()
    threshold = np.take_along_axis(priorities, order[:, count : count + 1], axis=1)
    weights = np.take_along_axis(weights, places := order[:, :count], axis=1)
    offsets = np.log((threshold.sum(axis=1, keepdims=True) / weights.clip(1e-9)).clip(1))
    return places, np.where(weights > 0, offsets, MASKED).astype(np.float32)


def _part(arrays: Arrays, chosen: NDArray[np.bool_], steps: int) -> Arrays:
    return {n: a[chosen, -steps:] if n in _BY_STEP else a[chosen] for n, a in arrays.items()}


def _joined(parts: list[Arrays]) -> dict[str, Tensor]:
    """Concatenate examples, and pad those that have fewer candidates."""
    joined = {}
    for name in list(parts[0]):
        arrays = [part.pop(name) for part in parts]
        shape = sum(map(len, arrays)), *np.max([array.shape[1:] for array in arrays], axis=0)
        table, first = np.full(shape, MASKED if name == "offsets" else 0, arrays[0].dtype), 0
        for array in arrays:
            table[first : first + len(array), *map(slice, array.shape[1:])] = array
            first += len(array)
        joined[name] = torch.from_numpy(table)
    return joined
