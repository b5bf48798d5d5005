"""Reading an event file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Final

import polars as pl

from intently.contract.errors import InputError
from intently.contract.events import IDENTIFY, SEARCH, SECOND, TIME_FORMS, VIEW, meaning
from intently.contract.log import SCHEMA
from intently.contract.settings import limits
from intently.files.tables import LINE, Table, places
from intently.files.times import parse_times

USUAL_NAMES: Final = {
    "user_id": ("user", "customer_id", "visitor_id"),
    "item_id": ("item", "product_id", "sku", "movie_id"),
    "timestamp": ("time", "ts", "date", "datetime", "event_time", "created_at"),
    "type": ("event_type", "event", "action"),
    "query": ("search_query",),
    "event_id": (),
    "anonymous_id": (),
    "value": ("rating", "event_value"),
}
ITEM_FILE_ID: Final = "items.item_id"
"""The field by which `--column` names the item file's id column."""
UNTIMED_COLUMN: Final = "untimed"
"""True in an export's rows that never had a time, when others have one."""
_TYPES_SHOWN: Final = 20
_IDS: Final = ("user_id", "item_id", "type", "event_id", "anonymous_id")
_SPREADSHEET_DAYS: Final = (25_569 * SECOND, 73_051 * SECOND)
"""A spreadsheet's numbers for the days of 1970 to 2100, misread as seconds."""
_LIKE_A_TIME: Final = re.compile(r"time|date|(^|_)(ts|at|when|day)$", re.IGNORECASE)


def read_events(path: Path, columns: Mapping[str, str]) -> Table:
    """Read a file as rows of SCHEMA. `columns` names a field's column; an empty name means none."""
    known = *USUAL_NAMES, ITEM_FILE_ID
    if unknown := set(columns).difference(known):
        raise InputError(f"--column knows {', '.join(known)}; not {', '.join(unknown)}.")
    table = Table.open(path)
    absent = [name for name, column in columns.items() if not column]
    table.rows = table.rows.drop(absent, strict=False)
    table.name_columns({n: usual for n, usual in USUAL_NAMES.items() if n not in absent}, columns)
    _check_columns(table, untimed_by_choice="timestamp" in absent)

    text = {name: table.text(name) for name in (*_IDS, "query")}
    table.rows = table.rows.with_columns(
        **text
        | {
            "user_id": text["user_id"].fill_null(text["anonymous_id"]),
            "type": text["type"].str.to_lowercase().fill_null(VIEW),
        }
    )
    _skip_unusable(table)
    timestamp = _times(table)
    repeat = pl.lit(0)
    if timestamp is None or UNTIMED_COLUMN in table.rows:
        is_untimed = pl.col("user_id").is_not_null() if timestamp is None else timestamp.is_null()
        repeat = (
            is_untimed.cum_sum().over("user_id", "item_id", "type", "query").cast(int) - 1
        ) * is_untimed
    table.rows = table.rows.with_columns(
        timestamp=timestamp,
        value=_values(table),
        repeat=repeat,
        arrival=pl.int_range(pl.len()),
    )
    table.rows = table.rows.select(SCHEMA.names()).cast(SCHEMA)
    return table


def type_notes(log: pl.DataFrame) -> list[str]:
    """What each of the commonest types will mean."""
    common = log["type"].value_counts().sort("count", "type", descending=True).head(_TYPES_SHOWN)
    return [f"Type {name}, {count:,} rows: {meaning(name)}." for name, count in common.rows()]


def _check_columns(table: Table, untimed_by_choice: bool) -> None:
    if "user_id" not in table.rows and "anonymous_id" not in table.rows:
        raise table.missing("user_id")
    if "item_id" not in table.rows:
        raise table.missing("item_id")
    for name, kind in table.rows.schema.items():
        if name in USUAL_NAMES and (kind.is_nested() or kind in (pl.Time, pl.Duration)):
            raise InputError(f"In {table.path}, {name} is a {kind}. Export it as text.")
    unused = table.rows.drop(LINE, UNTIMED_COLUMN, *USUAL_NAMES, strict=False).schema
    times = [
        name for name, kind in unused.items() if kind.is_temporal() or _LIKE_A_TIME.search(name)
    ]
    if times and "timestamp" not in table.rows and not untimed_by_choice:
        raise InputError(
            f"{table.path} has no timestamp column, but {times[0]} looks like one. Add --column "
            f"timestamp={times[0]} to use it, or --column timestamp= to keep the rows' order."
        )
    if unused:
        table.notes.append(f"Columns not used: {', '.join(unused)}.")


def _skip_unusable(table: Table) -> None:
    kind, most_bytes, most_chars = pl.col("type"), limits().max_id_bytes, limits().max_query_chars
    table.skip(pl.col("user_id").is_null(), "with no user_id")
    table.skip((kind == SEARCH) & pl.col("query").is_null(), "of type search with no query")
    table.skip(~kind.is_in([SEARCH, IDENTIFY]) & pl.col("item_id").is_null(), "with no item_id")
    too_long = pl.any_horizontal(pl.col(_IDS).str.len_bytes() > most_bytes)
    table.skip(too_long, f"with an id over {most_bytes} bytes (INTENTLY_MAX_ID_BYTES)")
    too_long = pl.col("query").str.len_chars() > most_chars
    table.skip(too_long, f"with a query over {most_chars} characters (INTENTLY_MAX_QUERY_CHARS)")


def _times(table: Table) -> pl.Expr | None:
    """Skip the rows whose time cannot be read, and give the rest's. None if no row has a time."""
    if "timestamp" not in table.rows or table.rows["timestamp"].is_null().all():
        return None
    table.rows = table.rows.with_columns(parsed=parse_times(table.rows["timestamp"]))
    if table.rows["parsed"].is_between(*_SPREADSHEET_DAYS).drop_nulls().mean() == 1:
        raise InputError(
            f"The times in {table.path} look like a spreadsheet's day numbers: "
            f"{places(table.rows, 'timestamp')}. Write them as {TIME_FORMS}."
        )
    unread = pl.col("parsed").is_null() & table.text(UNTIMED_COLUMN).ne_missing("true")
    if 2 * (failed := table.rows.filter(unread)).height > table.rows.height:
        raise InputError(
            f"Most times in {table.path} cannot be read: {places(failed, 'timestamp')}. "
            f"Write them as {TIME_FORMS}."
        )
    table.skip(unread, f"whose time is not {TIME_FORMS}", showing="timestamp")
    return pl.col("parsed")


def _values(table: Table) -> pl.Series | None:
    if "value" not in table.rows:
        return None
    text = table.rows["value"].cast(pl.String)
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers = numbers.set(~numbers.is_finite(), None)
    if (unread := table.rows.filter(numbers.is_null() & text.is_not_null())).height:
        table.notes.append(
            f"Kept without their value, which is no number: {places(unread, 'value')}."
        )
    return numbers
