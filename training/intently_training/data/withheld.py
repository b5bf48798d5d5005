"""The test set on which the gate compares a new model with the live one. Training never sees it."""

from typing import Final

import numpy as np
import polars as pl

from intently.bundle.bundle import Bundle
from intently_training.data.cases import Case
from intently_training.data.orders import lines_in_an_action
from intently_training.data.splits import leave_newest_out
from intently_training.data.usable import is_interest

_PANEL: Final = 5
"""Events are withheld from one user in this many, so the model learns the newest from the rest.
Chosen by judgement."""
_WITHHELD_SHARE: Final = 0.02
"""The share of events withheld. On the demo's log, it gives an interval of about 5% of NDCG."""
# These three bounds count an order as one event. They were chosen by judgement.
_MOST_WITHHELD: Final = 4_000
_FEWEST_WITHHELD: Final = 100
"""A first model withholds none if this is over its share, as nothing needs comparing yet."""
_FEWEST_CASES: Final = 50


def withhold(
    log: pl.DataFrame, live: Bundle | None, returning_ids: pl.Series | None
) -> tuple[pl.DataFrame, list[Case]]:
    """Split a log into a new model's training set, and test cases that no model has trained on.

    The cases are the newest events of a fixed panel of users, and of returning ones if the log has
    such. Where the panel has done little since the `live` model was trained, they are the events
    withheld from that.
    """
    user_id, arrival = pl.col("user_id"), pl.col("arrival")
    is_eligible = user_id.hash() % _PANEL == 0
    if returning_ids is not None:
        is_eligible &= user_id.is_in(returning_ids.implode())
    lines = lines_in_an_action(log)
    fewest, most = int(_FEWEST_WITHHELD * lines), int(_MOST_WITHHELD * lines)
    count = min(int(_WITHHELD_SHARE * log.select(is_interest().sum()).item()), most)
    if live:
        is_new = arrival >= live.manifest.archive_mark
        new_events = log.select((is_eligible & is_new & is_interest()).sum()).item()
        count, enough = max(count, fewest), max(count // 3, fewest)
        if new_events >= enough:  # Where trends move, older cases favour the older model.
            count = int(np.clip(new_events // 2, enough, count))
        is_eligible &= is_new | arrival.is_in(live.manifest.withheld)
    elif count < fewest:
        return log, []
    training_set, cases = leave_newest_out(log, np.random.default_rng(0), is_eligible, count)
    return (training_set, cases) if len(cases) >= _FEWEST_CASES else (log, [])
