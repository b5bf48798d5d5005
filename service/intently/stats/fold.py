"""The one fold over the event stream, for the worker, training, the gate and batch output."""

import math
import time
from itertools import islice
from typing import Final, Self

import numpy as np
import polars as pl

from intently.domain.log import is_item_interest
from intently.stats.clock import Clock
from intently.stats.labels import Label
from intently.stats.ledger import ENTRY, Entries, coarsened, entries_for
from intently.stats.links import Pairs
from intently.stats.pairs import add_baskets, add_links
from intently.stats.recent import Events, Recent, sieved
from intently.stats.repeats import Repeats
from intently.stats.rows import interests, label_rows, labels_in, timed
from intently.stats.statistics import (
    CONTEXT_COUNTS,
    COUNTS,
    FIRST,
    LAST,
    MOST_LINKS,
    RATES,
    TRENDING,
    USERS,
    Statistics,
    Update,
)
from intently.stats.trust import paths_of, trust_of
from intently.util.arrays import Bools, Floats, Ints

_VOTERS: Final = 15
"""The clock moves to a time that most of this many newest users have reached."""
_WRONG_CLOCKS: Final = 0.005
"""The share of a large batch's users who may be ahead of the clock."""
_EXPOSED: Final = 0.5
"""A user is exposed as a bot when an event's trust falls by this much at once."""
_MOST_AT_ONCE: Final = 0.9
"""The share of the free rows that one batch may take, which leaves room for later items."""


class Fold:
    """Adds events to statistics.

    An event counts by its trust. When later events lower that, the difference is taken back.
    """

    def __init__(self, statistics: Statistics, counted: pl.DataFrame | None = None) -> None:
        """`counted` are the newest events that the statistics already have."""
        self.statistics, self._recent = statistics, Recent()
        self._voters: dict[int, int] = {}
        """The newest users, each with their newest time."""
        if counted is not None and (events := interests(counted)).height:
            self._vote(events)
            self._judge(events, timed(statistics.clock, events, statistics.clock.time)[1])

    @classmethod
    def of(cls, log: pl.DataFrame, half_life: int, like: pl.DataFrame | None = None) -> Self:
        """Count a whole log. The more events an item has, in it or in the log that it will be
        `like`, the more neighbours it keeps."""
        item_ids = (log if like is None else like).filter(is_item_interest())["item_id"]
        items = max(item_ids.n_unique(), 1)
        width = min(np.clip(len(item_ids) / items, 64, 256), MOST_LINKS / (2 * items))
        fold = cls(Statistics(Clock(half_life), max(16, int(width) // 16 * 16)))
        *_, entries = fold._count(interests(log))
        fold.statistics.ledger.extend(coarsened(entries, fold.statistics.clock.time))
        for table in fold.statistics.tables:
            table.forget_changes()
        return fold

    def add(self, log: pl.DataFrame, most_linked: float = math.inf) -> Update:
        """Count more events, and return what that changed. Of more than `most_linked` events, only
        a sample of the users adds links. Those exposed as bots still lose theirs."""
        statistics, changes = self.statistics, self._count(interests(log), most_linked)
        statistics.ledger.extend(changes[-1])
        return statistics.update_of(*changes, [table.take_changes() for table in statistics.tables])

    def _count(
        self, new: pl.DataFrame, most_linked: float = math.inf
    ) -> tuple[list[str], list[Label], Ints, Entries]:
        """Returns the ids and labels that got a row, the rows that changed, and the entries that
        the ledger still needs."""
        statistics = self.statistics
        if new.is_empty():
            return [], [], np.empty(0, np.intp), np.empty(0, ENTRY)
        statistics.clock, moments = timed(statistics.clock, new, self._vote(new))
        if not statistics.rows:  # Moments near 0 keep the stored counts precise.
            moments -= statistics.clock.now
            statistics.clock = statistics.clock._replace(now=0)
        statistics.add_items(new_ids := self._admitted(new["item_id"], moments))
        new_labels = statistics.labels.add(labels_in(new))
        statistics.by_context.reserve(1 + len(statistics.labels.rows))
        events, repeats, trust, is_new = self._judge(new, moments)
        rows = _add_counts(statistics, events, repeats, trust)
        novelty = repeats.novelty(events.weight, RATES[TRENDING]) / events.weight
        exposed = events.user[trust < events.counted - _EXPOSED]
        linked = (events.user % new.height < most_linked) | np.isin(events.user, exposed)
        add_links(statistics, sample := events.at(linked), trust[linked], novelty[linked])
        add_baskets(statistics, sample, trust[linked])
        return new_ids, new_labels, rows, entries_for(events, trust, is_new)

    def _vote(self, events: pl.DataFrame) -> int:
        """The newest time that enough users have reached, and at most the wall clock's."""
        users, times = (events[name].to_numpy()[::-1] for name in ("user", "time"))
        newest = np.sort(np.unique(users[times >= 0], return_index=True)[1])
        voters = dict(zip(users[newest].tolist(), times[newest].tolist(), strict=True))
        earlier = (voter for voter in self._voters.items() if voter[0] not in voters)
        voters |= dict(islice(earlier, max(_VOTERS - len(voters), 0)))
        self._voters = dict(islice(voters.items(), _VOTERS))
        ahead = max(len(self._voters) // 2, int(_WRONG_CLOCKS * len(voters)))
        return min(sorted(voters.values())[-1 - ahead], time.time_ns() // 1000) if voters else -1

    def _admitted(self, item_ids: pl.Series, moments: Floats) -> list[str]:
        """The items that get a row. If there is no room for all, those with most recent events."""
        statistics = self.statistics
        distinct = item_ids.unique(maintain_order=True).to_list()
        new_ids = [item_id for item_id in distinct if item_id not in statistics.rows]
        room = math.ceil(_MOST_AT_ONCE * (statistics.most_items - len(statistics.item_ids)))
        if len(new_ids) <= room:
            return new_ids
        recency = np.exp2((moments - statistics.clock.now) / 16)
        events = item_ids.to_frame().with_columns(recency=recency).filter(item_ids.is_in(new_ids))
        sums = events.group_by("item_id").sum()
        return sums.top_k(room, by=["recency", "item_id"])["item_id"].to_list()

    def _judge(self, new: pl.DataFrame, moments: Floats) -> tuple[Events, Repeats, Floats, Bools]:
        """Remember new events. Returns all the remembered events of their users, each user's
        together and in order, with the trust that they deserve now, and which are the new ones."""
        user, times = new["user"].to_numpy(), new["time"].to_numpy()
        row_of = self.statistics.rows.get
        rows = np.array([row_of(item_id, 0) for item_id in new["item_id"].to_list()], np.int32)
        types, contexts = label_rows(new, self.statistics.labels)
        columns = {name: new[name].to_numpy() for name in ("weight", "commitment", "order")}
        columns |= {"type": types, "context": contexts, "counted": 0 * columns["weight"]}
        recent = self._recent.extended(Events(user, rows, times, moments, path=0 * user, **columns))
        places = sieved(recent.user, user)
        places = places[recent.user[places].argsort(kind="stable")]
        events = recent.at(places)
        repeats = Repeats.of(events)
        events.path[:] = recent.path[places] = paths_of(events, repeats.weight == 0)
        # Trust never rises, as it would when a bot's earlier events are forgotten.
        is_new = places >= len(recent.user) - len(user)
        ceiling = np.where(is_new, 1, events.counted)
        trust = recent.counted[places] = np.minimum(trust_of(events, recent.path), ceiling)
        self._recent.trim()
        return events, repeats, trust, is_new


def _add_counts(statistics: Statistics, events: Events, repeats: Repeats, trust: Floats) -> Ints:
    """Add the change in the events' trust to their items' counts, and return those items' rows."""
    change = (trust - events.counted) * (events.row > 0)
    changed = np.flatnonzero(change)
    events, change = events.at(changed), change[changed]
    repeats = Repeats._make(column[changed] for column in repeats)
    rows, item = np.unique(events.row, return_inverse=True)
    age = events.moment - statistics.clock.now
    added = [change * repeats.novelty(events.weight, rate) * np.exp2(rate * age) for rate in RATES]
    gains = np.array([np.bincount(item, gain, len(rows)) for gain in added], float).T
    items, clock = statistics.items, statistics.clock
    items[rows, COUNTS] = clock.plus(items[rows, COUNTS], gains, RATES)
    statistics.totals = clock.plus(statistics.totals, gains.sum(axis=0), RATES)
    items[rows, USERS] += np.bincount(item, change * (repeats.weight == 0), len(rows))
    np.minimum.at(items[:, FIRST], events.row, events.moment)
    np.maximum.at(items[:, LAST], events.row, events.moment)
    if len(numbers := events.context.nonzero()[0]):
        values, by_value = (
            events.context[events.context > 0],
            [added[n][numbers] for n in CONTEXT_COUNTS],
        )
        statistics.by_context.add_totals(clock, values, by_value)
        statistics.by_context.add(clock, Pairs.summed(values, events.row[numbers], by_value))
    return rows
