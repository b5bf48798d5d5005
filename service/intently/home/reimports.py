"""Recognising an order's line in an event that the archive has without its order.

That happens when purchases were posted with no `order_id`, or a file was imported without that
column, as release 0.1.0 imported every file.
"""

from typing import Final

import polars as pl

from intently.domain.events import VIEW
from intently.domain.log import IS_LINE
from intently.home.view import View

_NTH: Final = pl.int_range(pl.len()).over("user_id", "item_id", "timestamp")
_KEY: Final = ["user_id", "item_id", "timestamp", "nth"]


def known_without_orders(view: View, events: pl.DataFrame) -> pl.Series:
    """The arrivals of the lines among `events` that the archive has as plain events."""
    lines = events.filter(IS_LINE)
    known = [lines["arrival"].clear()]
    first, last = lines.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
    is_in_span = pl.col("timestamp").is_between(first, last) if first else pl.lit(False)
    is_in_span |= pl.col("timestamp").is_null() & (lines["timestamp"].null_count() > 0)
    is_buyer = pl.col("user_id").is_in(lines["user_id"].unique().implode())
    for segment in view.contents.segments if lines.height else ():
        plain = view.scan([segment]).filter(~IS_LINE)
        with_ids = plain.select("user_id", "item_id", "event_id").drop_nulls().collect()
        known.append(lines.join(with_ids, with_ids.columns, "semi")["arrival"])
        rows = plain.filter(is_in_span, is_buyer).collect()
        types = lines["type"].unique().to_list()
        # A file's lines with no type were views. A few real views may share a purchase's time.
        if segment.imported and 2 * _same(rows, lines).height > rows.height:
            types.append(VIEW)
        known.append(_same(lines, rows.filter(pl.col("type").is_in(types)))["arrival"])
    return pl.concat(known).unique()


def _same(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The `rows` that are among the `others`. Without times, a user's nth event of an item is the
    same as their nth line of it."""
    rows, others = (
        table.with_columns(nth=_NTH * pl.col("timestamp").is_null()) for table in (rows, others)
    )
    return rows.join(others, _KEY, "semi", nulls_equal=True)
