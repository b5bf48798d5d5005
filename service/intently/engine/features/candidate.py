"""Features of a candidate by itself, or against the whole history.

Their shifts and divisors are round values that bring each near zero mean and unit scale.
"""

import math

import numpy as np

from intently.bundle.steps import ROW, TIME, Steps
from intently.domain.events import DAY
from intently.engine.features.base import Inputs, feature
from intently.util.arrays import Floats, Ints


@feature("candidate")
def retriever_logit(out: Floats, inputs: Inputs) -> None:
    out[:, 0] = inputs.batch.logits / 5 - 1


@feature("candidate", 2)
def intent_spread(out: Floats, inputs: Inputs) -> None:
    """How far the first intent's logit, and the lowest, are below the highest."""
    by_intent, highest = inputs.batch.by_intent, inputs.batch.logits
    out[:, 0] = (by_intent[:, 0] - highest) / 3
    out[:, 1] = (by_intent.min(axis=1) - highest) / 3


@feature("candidate")
def history_length(out: Floats, inputs: Inputs) -> None:
    out[:, 0] = [[math.log(len(pending.steps)) / 2 - 1] for pending in inputs.batch.lists]


@feature("candidate", lambda ranking: ranking.counts.shape[-1])
def popularity(out: Floats, inputs: Inputs) -> None:
    """The candidate's log counts at training, which tell how well the retriever knows it."""
    out[:] = inputs.model.vectors.counts(inputs.batch.rows).swapaxes(1, 2)


@feature("candidate", 4)
def repeats(out: Floats, inputs: Inputs) -> None:
    """How often and how lately the user had the candidate."""
    for user, pending in enumerate(inputs.batch.lists):
        if pending.may_repeat:
            out[user] = decayed_repeats(pending.steps, inputs.batch.rows[user])


def decayed_repeats(steps: Steps, candidates: Ints) -> Floats:
    """[4, C] Log counts in the history: plain, and halved after 50 steps, 60 days and an hour."""
    rows, times = steps.table[:, ROW], steps.table[:, TIME]
    days = (times.max() - times) / DAY * (times >= 0)
    ages = np.stack([0 * days, np.arange(len(rows))[::-1] / 50, days / 60, days * 24])
    is_same = (rows[:, None] == candidates) & (rows[:, None] >= 0)
    return np.asarray(np.log1p((0.5**ages).astype(np.float32) @ is_same))
