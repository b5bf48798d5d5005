"""Recognising a file's events in the archive when they were read less fully before.

Release 0.1.0 read no orders, and few layouts' types and ids. And a purchase may have been posted
without the `order_id` that its export has.
"""

from typing import Final

import polars as pl

from intently.domain.log import IS_LINE
from intently.home.view import View

_NTH: Final = pl.int_range(pl.len()).over("user_id", "item_id", "timestamp")
_KEY: Final = ["user_id", "item_id", "timestamp", "nth"]


def read_before(view: View, events: pl.DataFrame) -> pl.Series:
    """The arrivals of those `events` that the archive has under another identity."""
    of_format_1 = {entry.number for entry in view.contents.imports if entry.format == 1}
    lines, known = events.filter(IS_LINE), [events["arrival"].clear()]
    for segment in view.contents.segments:
        plain = view.scan([segment]).filter(~IS_LINE)
        if lines.height:
            with_ids = plain.select("user_id", "item_id", "event_id").drop_nulls().collect()
            known.append(lines.join(with_ids, with_ids.columns, "semi")["arrival"])
            known.append(_among(lines, _near(plain, lines), "type")["arrival"])
        if segment.imported in of_format_1:
            # It is the same export if most rows match. A few views may share a purchase's time.
            rows = _near(plain, events)
            if 2 * _among(rows, events).height > rows.height:
                known.append(_among(events, rows)["arrival"])
    return pl.concat(known).unique()


def _near(rows: pl.LazyFrame, events: pl.DataFrame) -> pl.DataFrame:
    """The `rows` of the events' users, within the span of the events' times."""
    time = pl.col("timestamp")
    first, last = events.select(time.min(), last=time.max()).row(0)
    is_in_span = time.is_between(first, last) if first else pl.lit(False)
    is_in_span |= time.is_null() & events["timestamp"].has_nulls()
    is_theirs = pl.col("user_id").is_in(events["user_id"].unique().implode())
    return rows.filter(is_in_span, is_theirs).collect()


def _among(rows: pl.DataFrame, others: pl.DataFrame, *more_keys: str) -> pl.DataFrame:
    """The `rows` that have the user, item and time of one of the `others`. Without times, a user's
    nth event of an item matches the nth."""
    if others.is_empty():
        return rows.clear()
    rows, others = (
        table.with_columns(nth=_NTH * pl.col("timestamp").is_null()) for table in (rows, others)
    )
    return rows.join(others, [*_KEY, *more_keys], "semi", nulls_equal=True)
