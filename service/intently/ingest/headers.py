"""Suggesting a header for a file that has none, from its columns' values."""

from collections.abc import Callable, Iterable

import polars as pl

from intently.ingest import cells
from intently.ingest.layout import Kind
from intently.ingest.tables import Table


def likely_header(table: Table, kind: Kind) -> list[str]:
    """The table's first row was taken for its header. The result is only ever suggested."""
    columns = [_with_first_row(table.rows[name]) for name in table.header]
    names, free = [f"column{n + 1}" for n in range(len(columns))], list(range(len(columns)))

    def assign(name: str, fits: Callable[[pl.Series], object], among: Iterable[int]) -> None:
        if (number := next((n for n in among if fits(columns[n])), None)) is not None:
            names[number] = name
            free.remove(number)

    if kind == "events" and len(free) > 2:
        assign("timestamp", lambda column: len(cells.times_in(column)), reversed(free))
        assign("type", cells.has_event_types, free)
        assign("row", _counts_up, free[:1] if len(free) > 3 else ())
    for name in ("item_id", "title", "categories") if kind == "items" else ("user_id", "item_id"):
        assign(name, lambda _: True, free)
    assign("rating", cells.has_ratings, free if kind == "events" else ())
    return names


def _with_first_row(column: pl.Series) -> pl.Series:
    first = column.name.partition("_duplicated_")[0] or None  # As polars renames a repeated cell.
    return pl.Series([first, *cells.sample(column.head(999))], dtype=pl.String)


def _counts_up(column: pl.Series) -> bool:
    steps = column.cast(pl.Int64, strict=False).diff()[1:]
    return len(steps) > 1 and bool(steps.eq_missing(1).all())
