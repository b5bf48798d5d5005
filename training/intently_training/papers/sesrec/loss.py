"""SESRec's auxiliary losses. A history without searches adds nothing to either."""

import math
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from intently_training.papers.sesrec.interests import WIDTH, EncodedHistories
from intently_training.retriever.layers import masked_mean

_MARGIN: Final = 0.1
"""The triplet loss's margin, as in the authors' code."""


class Alignment(nn.Module):
    """Query-item alignment: symmetric InfoNCE between a query and the item clicked after it, with
    in-batch negatives. The temperature starts at 0.1, as in the authors' code."""

    def __init__(self) -> None:
        super().__init__()
        self.link = nn.Parameter(torch.eye(WIDTH) / WIDTH)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(0.1)))

    def forward(self, encoded: EncodedHistories) -> Tensor:
        queries, clicks = encoded.queries[encoded.clicked], encoded.clicks[encoded.clicked]
        temperature = self.log_temperature.exp()
        both = (
            bilinear_info_nce(*pair, self.link, temperature)
            for pair in ((queries, clicks), (clicks, queries))
        )
        return torch.stack(list(both)).mean()


def bilinear_info_nce(
    anchors: Tensor, positives: Tensor, link: Tensor, temperature: Tensor
) -> Tensor:
    """InfoNCE with the similarity tanh(a W b). Row n of `positives` belongs to row n of
    `anchors`."""
    logits = (anchors @ link @ positives.T).tanh() / temperature
    rows = torch.arange(len(anchors), device=anchors.device)
    return cross_entropy(logits, rows, reduction="sum") / max(len(rows), 1)


def split_loss(encoded: EncodedHistories) -> Tensor:
    """The triplet loss: each history's co-attention summary must lie nearer the mean of its similar
    steps than of its dissimilar ones."""
    has_both = encoded.browsing.mask.any(1) & encoded.searching.mask.any(1)
    losses = []
    for side in encoded.browsing, encoded.searching:
        anchor = (side.weights[..., None] * side.states).sum(1)
        losses.append(triplet(anchor, *(masked_mean(side.states, part) for part in side.split())))
    return (torch.stack(losses).sum(0) * has_both).mean()


def triplet(anchor: Tensor, similar: Tensor, other: Tensor) -> Tensor:
    return torch.triplet_margin_loss(anchor, similar, other, margin=_MARGIN, reduction=0)
