"""Reading an event file."""

import json
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import polars as pl

from intently.config.settings import limits
from intently.config.type_names import asks_for_item, names_a_rating
from intently.domain.events import (
    IDENTIFY,
    MOST_AHEAD,
    SEARCH,
    SECOND,
    TIME_FORMS,
    event_types,
    meaning,
)
from intently.domain.log import SCHEMA
from intently.errors import InputError, counted
from intently.ingest.context import read_context
from intently.ingest.formats import LINE
from intently.ingest.layout import ITEMS, USUAL_NAMES, DateOrder, Layout, plain
from intently.ingest.orders import read_orders
from intently.ingest.tables import Table, places
from intently.ingest.times import LOCAL_DATE, parse_times

UNTIMED_COLUMN: Final = "untimed"
"""True in an export's rows that never had a time, when others have one."""
_PLACEHOLDERS: Final = ["NA", "N/A", "NULL", "null", "NaN", "nan", "None", "\\N", "-", "undefined"]
"""What exports commonly write for a missing value."""
_TYPES_SHOWN: Final = 20
"""Keeps an import's summary short. A round value."""
_IDS: Final = ("user_id", "item_id", "type", "event_id", "anonymous_id", "order_id", "list_id")
_OPTIONAL: Final = ("order_id", "quantity", "price", "list_id", "context")
_SPREADSHEET_DAYS: Final = (25_569 * SECOND, 73_051 * SECOND)
"""A spreadsheet's numbers for the days of 1970 to 2100, misread as seconds."""
_LIKE_A_TIME: Final = re.compile(r"time|date|(^|_)(ts|at|when|day)$", re.IGNORECASE)
_LIKE_A_RATING: Final = re.compile(r"rating|stars", re.IGNORECASE)


def read_events(path: Path | pl.DataFrame, layout: Layout) -> Table:
    """Read an event file as rows of the log's SCHEMA, skipping and noting unusable rows."""
    columns = {
        name: source for name, source in layout.columns.items() if not name.startswith(ITEMS)
    }
    if unknown := set(columns).difference(USUAL_NAMES):
        known = ", ".join((*USUAL_NAMES, f"{ITEMS}FIELD"))
        raise InputError(f"--column knows {known}; not {', '.join(unknown)}.")
    table = Table.open(path, layout)
    absent = [name for name, column in columns.items() if not column]
    absent += ["order"] * ("order" not in columns)  # A column of that name is an order's number.
    taken = {plain(column) for column in columns.values()}  # As by --column value=price.
    absent += [name for name in _OPTIONAL if name not in columns and plain(name) in taken]
    table.rows = table.rows.drop(set(absent) - {*columns.values()}, strict=False)
    context = read_context(table, layout.context)
    for_context = {column for name in layout.context for column in table.columns_named([name])}
    table.name_columns({n: usual for n, usual in USUAL_NAMES.items() if n not in absent}, columns)
    if "anonymous_id" not in table.rows:
        table.name_columns({"user_id": ("session_id",)}, {})
    _check_columns(table, for_context, untimed_by_choice="timestamp" in absent)
    table.rows = table.rows.with_columns(context=context)
    if "user_id" not in columns:
        _check_users(table)
    if "order" in table.rows:
        number = pl.col("order").cast(pl.Float64, strict=False)
        table.rows = table.rows.sort(number, "order", maintain_order=True)

    text = {name: table.text(name) for name in (*_IDS, "query")}
    table.rows = table.rows.with_columns(
        **text
        | {
            "user_id": text["user_id"].fill_null(text["anonymous_id"]),
            "type": text["type"].str.to_lowercase(),
        }
    )
    read_orders(table)
    _skip_unusable(table)
    table.note_mangled("user_id")
    table.note_mangled("item_id")
    timestamp = _times(table, layout.dates)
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


def rated_types(table: Table) -> list[str]:
    """The event types that have values, if the file's value column is named like a rating."""
    rated = table.rows.select("type", "value").drop_nulls() if _has_ratings(table) else None
    return [] if rated is None else rated["type"].unique().to_list()


def described(log: pl.DataFrame) -> list[str]:
    """Summary lines for the user: the fields found, the time span, and the commonest types'
    roles."""
    fields = [name for name in USUAL_NAMES if name in log and log[name].count()]
    first, last = log.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
    span = f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else "in the order of the rows"
    common = log["type"].value_counts().sort("count", "type", descending=True).head(_TYPES_SHOWN)
    types = (
        f"Type {name}, {counted(count, 'row')}: {meaning(name)}." for name, count in common.rows()
    )
    return [f"Read {', '.join(fields)}, {span}.", *types, *described_ratings(log)]


def described_ratings(log: pl.DataFrame) -> Iterator[str]:
    """Summary lines for the user: each type's rating threshold, and how to change it."""
    valued = log.select("type", "value").drop_nulls()
    for name in sorted(filter(event_types().is_rating, valued["type"].unique()))[:_TYPES_SHOWN]:
        ratings, threshold = valued.filter(type=name)["value"], meaning(name).min_value
        is_usable = threshold is not None and (ratings >= threshold).any()
        example = threshold if is_usable else ratings.unique().sort().head(2)[-1]
        setting = shlex.quote(json.dumps({name: {"min_value": example}}, ensure_ascii=False))
        if threshold is None:
            found = f"Most ratings of type {name} are low, as counts are, so all show interest"
        else:
            low = f"{(ratings < threshold).sum():,} of {len(ratings):,}"
            found = f"Ratings of type {name} below {threshold:g} show no interest: {low}"
        yield f"{found}. To draw that line yourself, set INTENTLY_EVENT_TYPES={setting}."


def _check_columns(table: Table, used: set[str], untimed_by_choice: bool) -> None:
    if "user_id" not in table.rows and "anonymous_id" not in table.rows:
        raise table.missing("user_id")
    if "item_id" not in table.rows:
        raise table.missing("item_id")
    for name, kind in table.rows.schema.items():
        is_odd = kind.is_nested() or kind in (pl.Time, pl.Duration, pl.Binary)
        if is_odd and name in USUAL_NAMES and name != "context":
            raise InputError(f"In {table.path}, {name} is a {kind}. Export it as text.")
    unused = table.rows.drop(LINE, UNTIMED_COLUMN, *USUAL_NAMES, *used, strict=False).schema
    times = [
        name for name, kind in unused.items() if kind.is_temporal() or _LIKE_A_TIME.search(name)
    ]
    if times and "timestamp" not in table.rows and not untimed_by_choice:
        raise InputError(
            f"{table.path} has no timestamp column, but {times[0]} looks like one. Add --column "
            f"timestamp={times[0]} to use it, or --column timestamp= to keep the rows' order."
        )
    if named := ", ".join(filter(None, unused)):
        table.notes.append(f"Columns not used: {named}.")
    if times and "timestamp" in table.rows:
        table.notes.append(
            f"{times[0]} looks like a time too. To order rows of equal time by it, add "
            f"--column order={times[0]}."
        )


def _check_users(table: Table) -> None:
    """Refuse a log where many user ids are a placeholder such as NULL, which would merge all
    anonymous traffic into one user. "Many" is over 20 rows and 5%, both round values."""
    users = table.rows.select(
        table.text("user_id").fill_null(table.text("anonymous_id"))
    ).to_series()
    nulls = users.filter(users.is_in(_PLACEHOLDERS))
    sessions = [name for name in table.rows.columns if "session" in name.lower()]
    instead = f"add --column user_id={sessions[0]}" if sessions else ""
    if len(nulls) > max(20, len(users) / 20):
        word = shlex.quote(nulls.mode().sort()[0])
        raise InputError(
            f"In {table.path}, the user of {len(nulls):,} rows is {word}. "
            + (f"To take each session as a user, {instead}. " if sessions else "")
            + f"To skip those rows, add --null {word}. "
            + "If it is an id, name its column with --column user_id=NAME."
        )
    if sessions and 2 * users.null_count() > len(users):
        table.notes.append(f"Most rows have no user. To take each session as one, {instead}.")


def _skip_unusable(table: Table) -> None:
    kind, most_bytes, most_chars = pl.col("type"), limits().max_id_bytes, limits().max_query_chars
    table.skip(pl.col("user_id").is_null(), "with no user_id")
    table.skip((kind == SEARCH) & pl.col("query").is_null(), "of type search with no query")
    table.skip(~kind.is_in([SEARCH, IDENTIFY]) & pl.col("item_id").is_null(), "with no item_id")
    too_long = pl.any_horizontal(pl.col(_IDS).str.len_bytes() > most_bytes)
    table.skip(too_long, f"with an id over {most_bytes} bytes (INTENTLY_MAX_ID_BYTES)")
    too_long = pl.col("query").str.len_chars() > most_chars
    table.skip(too_long, f"with a query over {most_chars} characters (INTENTLY_MAX_QUERY_CHARS)")


def _times(table: Table, order: DateOrder | None) -> pl.Expr | None:
    """Parse the times, and skip rows whose time is unreadable. None if no row has a time."""
    if "timestamp" not in table.rows or table.rows["timestamp"].is_null().all():
        return None
    parsed = parse_times(table.rows["timestamp"], order or _evident_order(table))
    table.rows = table.rows.with_columns(parsed=parsed)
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
    is_ahead = pl.col("parsed") > time.time() * SECOND + MOST_AHEAD
    if 2 * table.rows.filter(is_ahead).height < table.rows.height:  # Else the log is simulated.
        table.skip(is_ahead, "dated in the future", showing="timestamp")
    return pl.col("parsed")


def _evident_order(table: Table) -> DateOrder | None:
    """Infer day-first or month-first, if most dates look like 01/02/2024. Raises if ambiguous."""
    texts = table.rows["timestamp"].drop_nulls()
    if texts.dtype != pl.String or 2 * texts.head(100).str.contains(LOCAL_DATE).sum() <= len(
        texts[:100]
    ):
        return None
    parts = texts.str.extract_groups(LOCAL_DATE).struct.unnest().cast(pl.Int32)
    day_first, month_first, _ = parts.select((pl.all() > 12).any()).row(0)
    if day_first == month_first:
        raise InputError(
            f"The dates in {table.path} could be day-first or month-first: "
            f"{places(table.rows, 'timestamp')}. Add --dates day-first or --dates month-first."
        )
    order: DateOrder = "day-first" if day_first else "month-first"
    table.notes.append(f"The dates are {order}: some fit no other order.")
    return order


def _values(table: Table) -> pl.Series | None:
    if "value" not in table.rows:
        return None
    numbers = table.numbers("value")
    is_unrated = _is_unrated(table, numbers)
    if codes := " or ".join(f"{code:g}" for code in numbers.filter(is_unrated).unique().sort()):
        table.notes.append(
            f"A rating of {codes} is read as no rating, in {counted(int(is_unrated.sum()), 'row')}."
        )
    return numbers.set(is_unrated, None)


def _is_unrated(table: Table, numbers: pl.Series) -> pl.Series:
    """Whether a row's number is a code for "not rated", such as 0 or -1, judged type by type."""
    value, types = pl.col("value"), table.rows["type"]
    names = types.filter(numbers <= 0).unique().to_list()
    names = names if _has_ratings(table) else list(filter(names_a_rating, names))
    if not names:
        return pl.repeat(False, len(numbers), eager=True)
    is_optional = pl.col("type").is_in(list(filter(asks_for_item, names)))
    is_constant = (value.min() == value.max()).over("type")
    is_graded = (value.max() > 1).over("type")  # Else 0 and -1 are thumbs down.
    is_commonest = value == value.drop_nulls().mode().max().over("type")
    is_only_negative = (value.filter(value < 0).n_unique() == 1).over("type")
    is_code = pl.when(value == 0).then(is_commonest | is_optional).otherwise(is_only_negative)
    is_never_rated = is_constant & (is_optional | (value.max() > 1))
    is_unrated = pl.col("type").is_in(names) & (value <= 0) & (is_graded & is_code | is_never_rated)
    rows = pl.DataFrame({"type": types, "value": numbers})
    return rows.select(is_unrated.fill_null(False)).to_series()


def _has_ratings(table: Table) -> bool:
    return bool(_LIKE_A_RATING.search(table.sources.get("value", "")))
