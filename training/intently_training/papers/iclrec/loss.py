"""ICLRec's losses. Histories are clustered by k-means, and two augmented views of each are pulled
towards its cluster's centre (ICL) and towards each other (SeqCL)."""

from typing import Final

import faiss
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from intently.config.training import LossConfig
from intently_training.data.sequences import Sequences, by_length
from intently_training.papers.augmentations import any_view
from intently_training.retriever.layers import MASKED, masked_mean
from intently_training.retriever.model import Retriever
from intently_training.retriever.objective import ForwardPass, Objective

_MOST_USERS: Final = 50_000
"""About the most histories that are clustered, which bounds the cost. Chosen by judgement."""


class IntentContrast(Objective):
    def __init__(self, config: LossConfig) -> None:
        super().__init__()
        self.config = config

    @torch.no_grad()
    def begin_epoch(self, model: Retriever, sequences: Sequences) -> None:
        """The E-step: cluster the histories' mean hidden states."""
        if not self.config.intent_contrast:
            return
        spans = sequences.newest(model.config.window)[sequences.lengths > 0]
        means = []
        for batch_spans in by_length(spans[:: 1 + len(spans) // _MOST_USERS], 8192):
            steps = model.inputs(sequences.batch(batch_spans, model.device))
            means.append(masked_mean(model.encoder.states(steps), steps.mask))
        self.centres = k_means(torch.cat(means), self.config.clusters)

    def forward(self, run: ForwardPass) -> Tensor:
        config, views = self.config, (any_view(run.steps), any_view(run.steps))
        states = [run.model.encoder.states(view) * view.mask[..., None] for view in views]
        means = [masked_mean(hidden, view.mask) for hidden, view in zip(states, views, strict=True)]
        pooled = (
            means if config.sequence_pooling == "mean" else [hidden.flatten(1) for hidden in states]
        )
        loss = config.sequence_contrast * sequence_contrast(*pooled)
        if config.intent_contrast:
            whole = masked_mean(run.hidden.detach(), run.steps.mask)
            clusters = torch.cdist(whole, self.centres).argmin(1)
            for mean in means:
                losses = cluster_contrast(mean, self.centres, clusters, config.spare_same_cluster)
                loss = loss + config.intent_contrast * losses.mean() / 2
        return loss


def k_means(points: Tensor, clusters: int) -> Tensor:
    """Cluster centres, from 20 iterations and 5 restarts, as in ICLRec's code."""
    seed = int(torch.randint(2**31 - 1, ()))
    options = {"niter": 20, "nredo": 5, "min_points_per_centroid": 1, "seed": seed}
    model = faiss.Kmeans(points.shape[1], min(clusters, len(points)), **options)
    model.train(points.cpu().numpy())
    return torch.tensor(model.centroids, device=points.device)


def cluster_contrast(views: Tensor, centres: Tensor, clusters: Tensor, spare_same: bool) -> Tensor:
    """[B] InfoNCE of each view against the centres of the batch's histories. `spare_same` is
    false-negative mitigation: other rows of the same cluster are not negatives."""
    rows = torch.arange(len(views), device=views.device)
    logits = views @ normalize(centres, dim=-1)[clusters].T
    if spare_same:
        logits = logits.masked_fill(
            (clusters[:, None] == clusters) & (rows[:, None] != rows), MASKED
        )
    return cross_entropy(logits, rows, reduction="none")


def sequence_contrast(first: Tensor, second: Tensor) -> Tensor:
    """SeqCL: InfoNCE in which a view's positive is the other view of the same history."""
    views = torch.cat([first, second])
    rows = torch.arange(len(views), device=views.device)
    logits = (views @ views.T).masked_fill(rows[:, None] == rows, -torch.inf)
    return cross_entropy(logits, rows.roll(len(first)))
