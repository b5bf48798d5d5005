"""The gate: a candidate must not be worse than the live model, beyond noise."""

import math
from collections.abc import Mapping
from typing import Any, Final

import numpy as np
import polars as pl

from intently.contract.bundle import Bundle, Verdict
from intently.contract.items import Items
from intently.engine.engine import Engine
from intently_training.data.splits import leave_new_out
from intently_training.metrics import CUTOFF, Judge, case_scores

_MOST_EVENTS: Final = 8_000
_FEWEST_CASES: Final = 50


class Gate:
    """Withholds the newer half of the events that the live model never saw. The candidate learns
    the older half, so it can show that it has caught up, on events that neither has seen."""

    def __init__(self, live: Bundle, log: pl.DataFrame, items: Items | None) -> None:
        self._live, self._items = live, items
        rng = np.random.default_rng(0)
        given, cases = leave_new_out(log, rng, live.manifest.archive_mark, _MOST_EVENTS)
        self._judge = Judge.of(cases)
        self.has_cases = len(self._judge.cases) >= _FEWEST_CASES
        self.given = given if self.has_cases else log

    def verdict(self, candidate: Bundle, validation: Mapping[str, Any]) -> Verdict:
        """`validation` is the candidate's `Scores` on its own held-out events."""
        if self.has_cases:
            judge, where = self._judge, f"{len(self._judge.cases):,} events that neither has seen"
            lists = (
                judge.served_lists(Engine(each, self._items)) for each in (candidate, self._live)
            )
            ours, theirs = (case_scores(judge.ranks(own))["ndcg"] for own in lists)
            new, old, margin = ours.mean(), theirs.mean(), judge.margin(ours - theirs)
        else:
            live, where = self._live.manifest.scores(), "held-out events, as too few are new"
            new, old = validation["ndcg"], live["ndcg"]
            margin = math.hypot(validation["margins"]["ndcg"], live["margins"]["ndcg"])
        word = (
            "Worse than"
            if new < old - margin
            else "Better than"
            if new > old + margin
            else "Level with"
        )
        figures = f"NDCG@{CUTOFF} {new:.4f} against {old:.4f} (±{margin:.4f})"
        rival = self._live.manifest.version
        reason = f"{word} {rival}: {figures}, on {where}."
        return Verdict(passed=bool(new >= old - margin), reason=reason, rival=rival)
