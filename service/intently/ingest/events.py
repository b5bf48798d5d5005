"""Reading event files."""

import time
from typing import Final

import msgspec
import polars as pl

from intently.config.settings import limits
from intently.domain.context import encode_context, parse_context
from intently.domain.events import (
    IDENTIFY,
    MOST_AHEAD,
    PLACEHOLDERS,
    SEARCH,
    SECOND,
    TIME_FORMS,
    meaning,
)
from intently.domain.log import SCHEMA
from intently.errors import InputError, counted
from intently.ingest import cells, doubts
from intently.ingest.choosing import choose_mapping, missing
from intently.ingest.layout import CONTEXT, ITEMS, USUAL_NAMES, DateOrder, Layout
from intently.ingest.logged import logged_items, without_fees
from intently.ingest.mapping import Source
from intently.ingest.orders import read_orders
from intently.ingest.ratings import TYPES_SHOWN, described_ratings, read_values
from intently.ingest.tables import Given, Table, places
from intently.ingest.times import date_order, parse_times

UNTIMED_COLUMN: Final = "untimed"
"""True in an export's rows that never had a time, when others have one."""
_IDS: Final = ("user_id", "item_id", "type", "event_id", "anonymous_id", "order_id", "list_id")
_NO_USER: Final = ["NA", "-"]
"""These are placeholders too among users, unless their column was chosen."""
_SPREADSHEET_DAYS: Final = (25_569 * SECOND, 73_051 * SECOND)
"""A spreadsheet's numbers for the days of 1970 to 2100, misread as seconds."""


def read_events(given: Given, layout: Layout) -> Table:
    """Read event files as rows of the log's SCHEMA, skipping and noting unusable rows."""
    log = Table.joined([_read(table, layout) for table in Table.all_in(given, layout, "events")])
    if log.rows.is_empty():
        raise InputError(" ".join([f"{log.name} has no row that can be used.", *log.notes]))
    repeat, is_untimed = pl.lit(0), pl.col("timestamp").is_null()
    if log.rows["timestamp"].has_nulls():
        count = is_untimed.cum_sum().over("user_id", "item_id", "type", "query")
        repeat = (count.cast(int) - 1) * is_untimed
    rows = log.rows.with_columns(repeat=repeat, arrival=pl.int_range(pl.len()))
    log.rows = rows.select(SCHEMA.names()).cast(SCHEMA)
    return log


def _read(table: Table, layout: Layout) -> Table:
    unused = _map(table, layout)
    if "order" in table.rows:
        number = pl.col("order").cast(pl.Float64, strict=False)
        table.rows = table.rows.sort(number, "order", maintain_order=True)
    _read_ids(table, layout)
    doubts.check_item_ids(table, layout)
    read_orders(table)
    doubts.check_users(table, unused, layout)
    _skip_unusable(table)
    table.note_mangled("user_id")
    table.note_mangled("item_id")
    timestamp = _times(table, layout.dates)
    table.rows = table.rows.with_columns(timestamp=timestamp, context=_contexts(table))
    table.rows = table.rows.with_columns(value=read_values(table), repeat=0, arrival=0).cast(SCHEMA)
    table.items = without_fees(table, logged_items(table), layout.skip_fees)
    table.rows = table.rows.select(SCHEMA.names())
    return table


def _map(table: Table, layout: Layout) -> list[str]:
    """Replace a table's columns by its mapping's fields. Returns the names of those not used."""
    choose_mapping(table, layout, "events")
    mapping = table.mapping
    fields = mapping.events | {ITEMS + name: sources for name, sources in mapping.items.items()}
    rows, records = table.mapped(fields | {UNTIMED_COLUMN: [Source(path=UNTIMED_COLUMN)]})
    has_only_guests = "order_id" in rows and layout.columns.get("user_id") == ""
    if "user_id" not in rows and "anonymous_id" not in rows and not has_only_guests:
        raise missing(table, "user_id", "events")
    if "item_id" not in rows:
        raise missing(table, "item_id", "events")
    if isinstance(ids := rows.schema["item_id"], pl.List) and not ids.inner.is_nested():
        rows = rows.explode("item_id", empty_as_null=True)
    for name, kind in rows.schema.items():
        is_odd = kind.is_nested() or kind in (pl.Time, pl.Duration, pl.Binary)
        if is_odd and name in USUAL_NAMES.keys() - {"context", *_IDS}:
            raise InputError(f"In {table.name}, {name} is a {kind}. Export it as text.")
    sample = cells.thinned(table.rows).select(table.header if mapping.keep_others else ())
    unused, table.rows = records.unused(sample), rows
    doubts.check_log_columns(table, unused)
    if named := ", ".join(filter(None, unused.columns)):
        table.notes.append(f"Columns not used: {named}.")
    return unused.columns


def _read_ids(table: Table, layout: Layout) -> None:
    """Make the ids text, and a placeholder no id, so that it joins no strangers or orders."""
    nobody = [*PLACEHOLDERS, *layout.null_users]
    nobody += _NO_USER if "user_id" not in layout.columns else []
    nulls = {name: [*PLACEHOLDERS] for name in _IDS} | {"user_id": nobody, "anonymous_id": nobody}
    text = {name: table.text(name) for name in _IDS}
    text |= {
        name: pl.when(~text[name].is_in(nulls[name])).then(text[name])
        for name in _IDS
        if name in table.rows
    }
    table.rows = table.rows.with_columns(table.text("query"), **text).with_columns(
        pl.col("user_id").fill_null(pl.col("anonymous_id")),
        pl.col("type").str.to_lowercase(),
        pl.col("order_id").str.strip_suffix(".0"),  # As pandas writes a column with empty cells.
    )


def _contexts(table: Table) -> pl.Series | pl.Expr:
    """Each row's encoded context: from its named values, or else from a column of objects."""
    names = (name for name in table.rows.columns if name.startswith(CONTEXT))
    named = [pl.col(name).alias(name.removeprefix(CONTEXT)) for name in names]
    if not named and "context" not in table.rows:
        return pl.lit(None, pl.String)
    objects = table.rows.select(pl.struct(named) if named else "context").to_series()
    try:
        texts = objects.struct.json_encode() if objects.dtype == pl.Struct else objects.cast(str)
        encoded = {
            text: encode_context(parse_context(msgspec.json.decode(text) or {})) or None
            for text in texts.drop_nulls().unique()
        }
    except (ValueError, pl.exceptions.PolarsError) as error:
        if named:
            raise InputError(f"In {table.name}, --context: {error}.") from error
        table.notes.append("The column context is not used, as it is not a few short values.")
        return pl.lit(None, pl.String)
    return texts.replace_strict(encoded, default=None, return_dtype=pl.String)


def described(log: pl.DataFrame) -> list[str]:
    """Summary lines for the user: the fields found, the time span, and the commonest types'
    roles."""
    fields = [name for name in USUAL_NAMES if name in log and log[name].count()]
    first, last = log.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
    span = f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else "in the order of the rows"
    common = log["type"].value_counts().sort("count", "type", descending=True).head(TYPES_SHOWN)
    types = (
        f"Type {name}, {counted(count, 'row')}: {meaning(name)}." for name, count in common.rows()
    )
    return [f"Read {', '.join(fields)}, {span}.", *types, *described_ratings(log)]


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
            f"The times in {table.name} look like a spreadsheet's day numbers: "
            f"{places(table.rows, 'timestamp')}. Write them as {TIME_FORMS}."
        )
    unread = pl.col("parsed").is_null() & table.text(UNTIMED_COLUMN).ne_missing("true")
    if 2 * (failed := table.rows.filter(unread)).height > table.rows.height:
        raise InputError(
            f"Most times in {table.name} cannot be read: {places(failed, 'timestamp')}. "
            f"Write them as {TIME_FORMS}."
        )
    table.skip(unread, f"whose time is not {TIME_FORMS}", showing="timestamp")
    is_ahead = pl.col("parsed") > time.time() * SECOND + MOST_AHEAD
    if 2 * table.rows.filter(is_ahead).height < table.rows.height:  # Else the log is simulated.
        table.skip(is_ahead, "dated in the future", showing="timestamp")
    return pl.col("parsed")


def _evident_order(table: Table) -> DateOrder | None:
    """Infer day-first or month-first, if most dates look like 01/02/2024. Raises if ambiguous."""
    if (order := date_order(table.rows["timestamp"])) == "ambiguous":
        raise InputError(
            f"The dates in {table.name} could be day-first or month-first: "
            f"{places(table.rows, 'timestamp')}. Add --dates day-first or --dates month-first."
        )
    if order:
        table.notes.append(f"The dates are {order}: some fit no other order.")
    return order
