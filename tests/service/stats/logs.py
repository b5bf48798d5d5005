"""Small logs to fold."""

import polars as pl

from intently.domain.events import DAY
from intently.domain.log import SCHEMA
from intently.stats.fold import Fold

START, HOUR, A_DAY = 1_700_000_000, 3_600, 86_400


def log_of(rows, kind="view", **columns):
    """Rows of user, item and seconds after the start, or None."""
    schema = {"user_id": pl.String, "item_id": pl.String, "timestamp": pl.Float64}
    microseconds = ((pl.col("timestamp") + START) * 1e6).cast(pl.Int64)
    log = pl.DataFrame(rows, schema, orient="row").with_columns(
        timestamp=microseconds, type=pl.lit(kind), arrival=pl.int_range(pl.len()), **columns
    )
    return log.with_columns(pl.lit(None).alias(n) for n in SCHEMA if n not in log).cast(SCHEMA)


def folded(*batches):
    """The fold of some batches of rows, with a half-life of a day."""
    fold = Fold.of(log_of(batches[0]), DAY)
    for rows in batches[1:]:
        fold.add(log_of(rows))
    return fold


def crowd(item, users, at):
    return [(f"{item}{at}-{n}", item, at) for n in range(users)]
