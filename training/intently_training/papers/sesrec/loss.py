"""SESRec's auxiliary losses. A history without searches adds nothing to either."""

import math
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from intently_training.papers.sesrec.interests import WIDTH, Reading
from intently_training.retriever.layers import masked_mean

_MARGIN: Final = 0.1


class Alignment(nn.Module):
    """A query must pick the item clicked after it from the batch's others, and the reverse."""

    def __init__(self) -> None:
        super().__init__()
        self.link = nn.Parameter(torch.eye(WIDTH) / WIDTH)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(0.1)))

    def forward(self, reading: Reading) -> Tensor:
        queries, clicks = reading.queries[reading.clicked], reading.clicks[reading.clicked]
        temperature = self.log_temperature.exp()
        both = (
            picking(*pair, self.link, temperature)
            for pair in ((queries, clicks), (clicks, queries))
        )
        return torch.stack(list(both)).mean()


def picking(asking: Tensor, answers: Tensor, link: Tensor, temperature: Tensor) -> Tensor:
    """Row n of `asking` belongs with row n of `answers`."""
    logits = (asking @ link @ answers.T).tanh() / temperature
    rows = torch.arange(len(asking), device=asking.device)
    return cross_entropy(logits, rows, reduction="sum") / max(len(rows), 1)


def split_loss(reading: Reading) -> Tensor:
    """Each side's co-attended whole must lie nearer its similar part than its dissimilar part."""
    has_both = reading.browsing.real.any(1) & reading.searching.real.any(1)
    losses = []
    for side in reading.browsing, reading.searching:
        anchor = (side.likeness[..., None] * side.states).sum(1)
        losses.append(triplet(anchor, *(masked_mean(side.states, part) for part in side.split())))
    return (torch.stack(losses).sum(0) * has_both).mean()


def triplet(anchor: Tensor, similar: Tensor, other: Tensor) -> Tensor:
    return torch.triplet_margin_loss(anchor, similar, other, margin=_MARGIN, reduction=0)
