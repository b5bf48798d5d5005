"""Finding crawlers: many ids in a dense block of the user-item matrix, or a few that poll.

People wander from popular items to rare ones. A block's ids keep to a few items, which nobody else
has much interest in. Neither times nor the order of steps are read, so neither can hide a block.
"""

from typing import Final

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from intently.domain.log import is_item_interest
from intently.util.arrays import Ints
from intently_training.data.usable import DAY_NUMBER

# Round values, with which nobody is flagged in the 14 public logs of docs/retraining.md.
_FEWEST_IDS: Final = 30
_FEWEST_ITEMS: Final = 3
"""The distinct items that a suspect needs. With fewer, it cannot be told from someone who followed
an advertisement."""
_NARROW, _WIDE = 0.05, 0.25
"""Shares of the catalogue. A block between the two is a crawler only if it is even, and a wider
one is taken for a change of taste."""
_MOST_VARIATION: Final = 0.3
"""The highest coefficient of variation of a block's ids per item. People have favourites."""
_LEAST_DOMINATED: Final = 0.7
"""The share of a suspect's items that must be dominated by suspects."""
_MOST_OF_OTHERS: Final = 0.25
"""Items that draw over this share of the other users' interest are simply the popular ones."""
_POLLING_FACTOR: Final = 3
"""A poller's repeats in a day are over this many times the events of a busy user's busiest day.
Repeats are counted, not events, as a like limit on events takes 12% of MovieTweetings."""
_FEWEST_REPEATS: Final = 30

Mask = NDArray[np.bool_]


def crawler_ids(log: pl.DataFrame) -> pl.Series:
    """The user ids of both kinds of crawler."""
    return pl.concat([_block_ids(log), _poller_ids(log)]).unique(maintain_order=True)


def _poller_ids(log: pl.DataFrame) -> pl.Series:
    """The user ids that repeat their events of a day far more often than people do. A busy user is
    the one at the 90th percentile."""
    events, repeats = pl.col("events"), pl.col("repeats")
    limit = (_POLLING_FACTOR * events.quantile(0.9)).clip(_FEWEST_REPEATS)
    return (
        log.lazy()
        .filter(is_item_interest(), DAY_NUMBER.is_not_null())
        .group_by("user_id", DAY_NUMBER)
        .agg(events=pl.len(), repeats=pl.len() - pl.struct("item_id", "type").hash().n_unique())
        .group_by("user_id")
        .agg(events.max(), repeats.max())
        .filter(repeats > limit)
        .collect()["user_id"]
    )


def _block_ids(log: pl.DataFrame) -> pl.Series:
    """The user ids that keep to a few items which others had first, and outnumber the others
    there."""
    pairs = (
        log.lazy()
        .filter(is_item_interest())
        .group_by("user_id", "item_id")
        .agg(pl.col("arrival").min())
        .sort("arrival")
        .collect()
    )
    user_ids, users = _factorised(pairs["user_id"])
    item_ids, items = _factorised(pairs["item_id"])
    shape = len(user_ids), len(item_ids)
    matrix = sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)), shape)
    first_users = users[np.unique(items, return_index=True)[1]]
    popularity_rank = (-matrix.getnnz(axis=0)).argsort(kind="stable").argsort()
    rarest_rank = np.zeros(len(user_ids), np.int64)
    np.maximum.at(rarest_rank, users, popularity_rank[items])

    is_long = matrix.getnnz(axis=1) >= _FEWEST_ITEMS
    is_crawler, top = np.zeros(len(user_ids), np.bool_), len(item_ids) // 2
    while top >= _FEWEST_ITEMS:  # The size of a crawler's range is unknown, so try each.
        is_crawler |= _dense_block(matrix, first_users, is_long & (rarest_rank < top))
        top = top * 2 // 3
    return user_ids.filter(is_crawler)


def _dense_block(matrix: sparse.csr_matrix, first_users: Ints, suspects: Mask) -> Mask:
    """Greedy peeling: reduce `suspects` [users] to those whose items are mostly dominated by
    suspects. The result is all False unless what remains has a crawler's shape."""
    audience, lengths = matrix.getnnz(axis=0), matrix.getnnz(axis=1)
    while suspects.sum() >= _FEWEST_IDS:
        others = matrix.T @ ~suspects
        dominated = (others < audience / 2) & ~suspects[first_users]
        remaining = suspects & (matrix @ dominated >= _LEAST_DOMINATED * lengths)
        if remaining.sum() == suspects.sum():
            visits = (audience - others)[dominated]
            widest = _WIDE if visits.std() <= _MOST_VARIATION * visits.mean() else _NARROW
            if (
                dominated.mean() <= widest
                and others[dominated].sum() <= _MOST_OF_OTHERS * others.sum()
            ):
                return suspects
            break
        suspects = remaining
    return np.zeros_like(suspects)


def _factorised(ids: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct ids, and the position of each given one among them."""
    distinct = ids.unique(maintain_order=True)
    return distinct, ids.cast(pl.Enum(distinct)).to_physical().to_numpy()
