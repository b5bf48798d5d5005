"""Fitting the weights of bought together: from a part of a held-out order, predict the rest."""

from collections.abc import Sequence
from typing import Final

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from intently.bundle.bundle import Bundle
from intently.bundle.steps import ROW
from intently.engine.gathering import gather
from intently.engine.request import Request
from intently.engine.together import default_weights, evidence_for, mixture
from intently.schemas.lists import ListOptions
from intently_training.data.cases import Case
from intently_training.data.replay import Replay
from intently_training.retriever.layers import MASKED
from intently_training.trainer.progress import stage

# Round values, chosen by judgement.
_FEWEST_ORDERS, _MOST_ORDERS = 30, 3_000
_MOST_GIVEN: Final = 3
_PRIOR: Final = 0.3
"""How strongly each weight is held to its default, where an order's loss counts 1."""


def fit_together(replay: Replay, bundle: Bundle, cases: Sequence[Case]) -> dict[str, float]:
    """The weights by name; or none, if there are too few orders."""
    cases = [case for case in cases if len(case.order) > 1][:_MOST_ORDERS]
    if len(cases) < _FEWEST_ORDERS:
        return {}
    with stage("Learning what is bought together"):
        tables, labels, options = [], [], ListOptions()
        for engine, numbers in replay.steps(bundle, cases):
            model, defaults = engine.model, default_weights(engine.model)
            for number in numbers:
                order = cases[number].order
                given = order[: min(1 + number % _MOST_GIVEN, len(order) - 1)]
                pending = engine.start(Request(options, kind="together", item_ids=given))
                rows = np.fromiter(gather(model, [pending], [None])[0].rows, np.intp)
                is_wanted = np.isin(rows, list(model.index.rows_with_variants(order)))
                if pending.steps and is_wanted.any():
                    evidence = evidence_for(model, pending.steps.table[:, ROW], rows).table
                    tables.append(torch.tensor(evidence))
                    labels.append(torch.tensor(is_wanted / (len(order) - len(given))))
        if len(tables) < _FEWEST_ORDERS:
            return {}
        weights = _fit(tables, labels, torch.tensor([*defaults.values()], dtype=torch.float64))
    return dict(zip(defaults, weights.tolist(), strict=True))


def _fit(
    tables: list[torch.Tensor], labels: list[torch.Tensor], usual: torch.Tensor
) -> torch.Tensor:
    """Minimise the softmax cross-entropy of each order's other items among its candidates."""
    evidence, wanted = pad_sequence(tables, True, padding_value=1), pad_sequence(labels, True)
    padding = pad_sequence([0 * shares for shares in labels], True, MASKED)
    wanted /= wanted.sum(1).mean()
    weights, sharpness = usual.clone().requires_grad_(), usual.new_ones(1, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights, sharpness], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = sharpness * mixture(evidence, weights).log() + padding
        total = _PRIOR * (weights - usual).square().sum() - (wanted * logits.log_softmax(1)).sum()
        (mean := total / len(tables)).backward()
        return torch.as_tensor(mean)

    optimiser.step(loss)
    return weights.detach() if weights.isfinite().all() else usual
