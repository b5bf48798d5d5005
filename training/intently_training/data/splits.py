"""Train/test splits of an event log: leave-last-out and temporal."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from intently.domain.events import SEARCH, Event
from intently.domain.history import History
from intently.domain.log import TIME, histories, in_order, is_item_interest
from intently.domain.orders import shuffled
from intently.stats.clock import is_clickstream
from intently_training.data.cases import Case
from intently_training.data.usable import is_interest

_MOST_PER_USER = 100
"""The most test cases from one user, so that no bot decides a score. Chosen by judgement."""
_FEWEST_BY_TIME = 500
"""A temporal validation split must give more cases than this. Chosen by judgement."""
_MOST_HELD_OUT = 0.3
"""The largest share of transitions that validation may take. Chosen by judgement."""
_MOST_BY_TIME = 0.2
"""The largest share of events that a temporal validation split takes. Chosen by judgement."""
LOOKAHEAD_DECAY = 0.75
"""As a target, each item after the next counts this much of the one before. Chosen by judgement."""
FEWEST_USERS = 5
"""Training needs this many users with two or more events. Chosen by judgement."""


class Split(NamedTuple):
    """A training set, and the test cases that were held out of it."""

    training_set: pl.DataFrame
    """The log without the cases' targets or anything that their users did afterwards."""
    cases: list[Case]
    """The cases in random order, so that any prefix is a fair sample. No target is a user's first
    item."""


def leave_last_out(
    log: pl.DataFrame, rng: np.random.Generator, count: int = 1, most_users: int | None = None
) -> Split:
    """Hold out users' last items or orders: up to `count`, but beyond one, no more than a tenth."""
    lengths = log.filter(is_item_interest()).group_by("user_id").len().sort("user_id")
    users = lengths.filter(pl.col("len") > 1)["user_id"]
    users = users.gather(rng.permutation(len(users))[:most_users])

    def cut(_: str, events: Sequence[Event], items: list[int]) -> int:
        return items[-min(count, max(1, len(items) // 10))] if len(items) > 1 else len(events)

    return _split(log, users, cut, rng)


def leave_latest_out(log: pl.DataFrame, rng: np.random.Generator, share: float) -> Split:
    """A global temporal split: hold out about the newest `share` of the timed item events."""
    timed = log.filter(is_item_interest(), pl.col("timestamp").is_not_null())
    times = timed.select(TIME.sort()).to_series()
    earlier = times.filter(times < times[-1])  # With dates alone, the last may be over the share.
    moment = earlier[min(int(len(times) * (1 - share)), len(earlier) - 1)]
    users = log.filter(moment < TIME)["user_id"].unique()
    return _split(log, users, lambda _, events, __: sum(e.time <= moment for e in events), rng)


def leave_newest_out(
    log: pl.DataFrame, rng: np.random.Generator, is_eligible: pl.Expr, count: int
) -> Split:
    """Hold out the `count` newest eligible events, taking only from the ends of histories. No user
    gives over a tenth of them."""
    users = log.filter(is_eligible)["user_id"].unique()
    events = in_order(log.filter(is_interest(), pl.col("user_id").is_in(users.implode())))
    is_in_tail = (~is_eligible).cum_sum(reverse=True).over("user_id") == 0
    age = pl.int_range(pl.len()).reverse().over("user_id")
    newest = (
        events.filter(is_in_tail, age < min(count // 10, _MOST_PER_USER))
        .sort(TIME, "arrival")
        .tail(count)
    )
    counts: dict[str, int] = dict(newest.group_by("user_id").len().iter_rows())

    def cut(user_id: str, history: Sequence[Event], _: list[int]) -> int:
        steps = [position for position, event in enumerate(history) if _is_step(event)]
        return steps[-counts[user_id]]

    return _split(log, newest["user_id"], cut, rng)


def leave_visits_out(log: pl.DataFrame, rng: np.random.Generator, rows: int) -> Split:
    """Hold out every third user of the log's last `rows`, whole. The others keep the counts and the
    retriever as current for those visits as they will be for the next ones."""
    users = log.filter(is_item_interest()).sort("arrival")["user_id"].tail(rows)
    return _split(log, users.unique(maintain_order=True).gather_every(3), lambda *_: 0, rng)


def hold_out(log: pl.DataFrame, wanted: int, rng: np.random.Generator) -> Split:
    """The validation split, of about `wanted` cases at most. As serving predicts the future, it is
    temporal if possible, or of late visits in a clickstream. Otherwise it is leave-last-out."""
    users, item_ids = log.filter(is_item_interest()).sort("arrival")["user_id", "item_id"]
    transitions, split = len(users) - users.n_unique(), None
    if is_timed(log):
        share = min(_MOST_BY_TIME, wanted / log.select(is_interest().sum()).item())
        split = leave_latest_out(log, rng, share)
    elif not log["line"].count() and is_clickstream(users, item_ids):
        split = leave_visits_out(log, rng, min(int(_MOST_HELD_OUT * len(users)), 3 * wanted))
    if split and _FEWEST_BY_TIME < len(split.cases) <= _MOST_HELD_OUT * transitions:
        return split
    most_users = min(wanted, max(int(_MOST_HELD_OUT * transitions), FEWEST_USERS))
    return leave_last_out(log, rng, max(1, wanted // max(users.n_unique(), 1)), most_users)


def is_timed(log: pl.DataFrame) -> bool:
    """Whether the log has enough timestamps for a temporal split."""
    times = log.filter(is_item_interest())["timestamp"]
    return times.null_count() < len(times) / 2 and times.n_unique() > 2


def _is_step(event: Event) -> bool:
    """Whether the model reads this event: interest in an item, or a search."""
    return event.is_interest and bool(event.item_id or event.type == SEARCH)


def _split(
    log: pl.DataFrame,
    users: pl.Series,
    cut: Callable[[str, Sequence[Event], list[int]], int],
    rng: np.random.Generator,
) -> Split:
    """Split each user's history at the position that `cut` returns, given the user's id, their
    events and the positions of their actions on items."""
    chosen = in_order(log.filter(pl.col("user_id").is_in(users.implode())))
    held_out: list[int] = []
    cases, first = [], 0
    for user_id, events in histories(chosen):
        actions = _actions(events)
        start = cut(user_id, events, [action[0] for action in actions])
        # An order is held out whole, with all that came after its first line.
        for action in reversed(actions):
            start = min(start, action[0]) if action[-1] >= start else start
        later = [action for action in actions[1:] if action[0] >= start][:_MOST_PER_USER]
        cases += [Case(user_id, events, action[0], _order(events, action)) for action in later]
        held_out += range(first + start, first + len(events))
        first += len(events)
    training_set = log.join(chosen[held_out], on="arrival", how="anti", maintain_order="left")
    return Split(training_set, [cases[number] for number in rng.permutation(len(cases))])


def _actions(events: Sequence[Event]) -> list[list[int]]:
    """The positions of each order's lines, and of each other interest in an item."""
    kept = {id(event) for event in History.of(events).interests if event.item_id}
    actions: dict[str | int, list[int]] = {}
    for position, event in enumerate(events):
        if event.line > 0 and event.is_interest:
            actions.setdefault(event.order_id, []).append(position)
        elif id(event) in kept:
            actions[position] = [position]
    return list(actions.values())


def _order(events: Sequence[Event], action: list[int]) -> tuple[str, ...]:
    lines = shuffled(events[position] for position in action if events[position].line > 0)
    return tuple(dict.fromkeys(line.item_id for line in lines))
