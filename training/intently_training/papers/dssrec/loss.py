"""DSSRec: each intent of a history predicts the same intent of its future, read backwards."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from intently_training.retriever.layers import MASKED
from intently_training.retriever.model import Steps
from intently_training.retriever.objective import ForwardPass, Objective


class SeqToSeq(Objective):
    """The seq2seq loss at one random cut of each history, over the most confident `share` of
    terms."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, run: ForwardPass) -> Tensor:
        batch, rows = run.batch, torch.arange(len(run.hidden), device=run.hidden.device)
        known = batch.targets >= 0
        cuts = (torch.rand(known.shape, device=known.device) + known).argmax(1)
        following = run.model.tower(batch.targets.clamp(min=0).flatten()).unflatten(0, known.shape)
        after = Steps(following, torch.zeros_like(batch.context), known)
        future = after.at(*backwards_to(cuts, known.shape[1]))
        futures = run.model.encoder.encode(future, slice(-1, None), future=True)[1][:, 0]
        terms = seq2seq_terms(run.intents[rows, cuts], normalize(futures, dim=-1), batch.users)
        return confident(terms, self.share).sum() / len(rows)


def backwards_to(cuts: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Positions [B, L] from the end back to each cut, and their mask, which is False at the padding
    on the left."""
    positions = cuts[:, None] + torch.arange(length - 1, -1, -1, device=cuts.device)
    return positions.clamp(max=length - 1), positions < length


def seq2seq_terms(histories: Tensor, futures: Tensor, users: Tensor) -> Tensor:
    """[B * K] InfoNCE of each history's intents against the futures', both [B, K, D]. A user's
    other rows are not negatives."""
    row = torch.arange(len(users), device=users.device).repeat_interleave(histories.shape[1])
    same_user = (users[row, None] == users[row]) & (row[:, None] != row)
    logits = (histories.flatten(0, 1) @ futures.flatten(0, 1).T).masked_fill(same_user, MASKED)
    return cross_entropy(logits, torch.arange(len(row), device=row.device), reduction="none")


def confident(terms: Tensor, share: float) -> Tensor:
    """The paper's sample selection: keep the smallest `share` of the loss terms."""
    count = math.ceil(share * len(terms))
    return terms[terms <= terms.kthvalue(count).values] if count else terms[:0]
