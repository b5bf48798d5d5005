"""Reading and writing item files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import msgspec
import polars as pl
import polars.selectors as cs

from intently.domain.events import PLACEHOLDERS
from intently.domain.items import GROUP, PROSE_FIELDS, Item, as_number, as_text, values_of
from intently.errors import InputError
from intently.ingest import cells, doubts
from intently.ingest.choosing import choose_mapping, missing
from intently.ingest.documents import RECORD
from intently.ingest.layout import LINE, Layout
from intently.ingest.mapping import plain
from intently.ingest.numbers import plain_numbers
from intently.ingest.tables import Given, Table, places
from intently.ingest.times import LOCAL_DATE, date_order, parse_times
from intently.util.disk import atomic_write

_UNNAMED: Final = r"^(Unnamed: \d+|_duplicated_\d+|__index_level_\d+__)?$"
"""Matches the names of pandas' index columns and of a spreadsheet's empty columns."""
_LIKE_A_PRICE: Final = re.compile("price|cost|preis|prix|msrp", re.IGNORECASE)
_TOTAL: Final = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt):?$"
_NO_GROUP: Final = "0", "-1", *PLACEHOLDERS
_OWN_FIELDS: Final = "item_id", GROUP, "available", *PROSE_FIELDS


def read_items(given: Given, layout: Layout) -> Table:
    """Read item files as one row an item: `item_id`, `available` and its other columns."""
    table = Table.joined([_read(table, layout) for table in Table.all_in(given, layout, "items")])
    table.skip(~pl.col("item_id").is_last_distinct(), "whose item_id comes again", "item_id")
    if table.rows.is_empty():
        raise InputError(f"{table.name} lists no items. Export it again, or leave out --items.")
    if withheld := (~table.rows["available"]).sum():
        table.notes.append(f"Not on offer: {withheld:,} of {table.rows.height:,}.")
    table.rows = table.rows.drop(LINE)
    return table


def _read(table: Table, layout: Layout) -> Table:
    _map(table, layout)
    table.skip(pl.col("item_id").is_null(), "with no item_id")
    is_untitled = pl.col("title").is_null() if "title" in table.rows else pl.lit(False)
    table.skip(pl.col("item_id").str.contains(_TOTAL) & is_untitled, "of totals")
    table.note_mangled("item_id")
    _read_availability(table)
    for column in table.rows.select(cs.string()).drop(RECORD, *_OWN_FIELDS, strict=False):
        _read_dates(table, column, layout)
        _read_numbers(table, table.rows[column.name])
    lists = cs.ends_with(":token_seq").str.replace_all(" ", "|")  # RecBole's list columns.
    table.rows = table.rows.with_columns(lists)
    table.rows = table.rows.rename(lambda name: re.sub(r":(token|float)(_seq)?$", "", name))
    return table


def _map(table: Table, layout: Layout) -> None:
    """Replace a table's columns by its mapping's fields, and any others that it keeps."""
    choose_mapping(table, layout, "items")
    mapping = table.mapping
    rows, records = table.mapped(mapping.items)
    if "item_id" not in rows:
        raise missing(table, "item_id", "items")
    others = records.rows.select(name for name in table.header if name not in rows)
    others = others.drop(cs.matches(_UNNAMED)).with_columns(cs.string().replace(mapping.null, None))
    table.rows = rows
    _read_ids(table)
    if not mapping.keep_others:
        return
    doubts.check_item_columns(table, records.unused(others))
    # A column that has become one of the item's own fields is gone, but a number in stock stays.
    renamed = (mapping.items.get(name, ()) for name in ("item_id", GROUP, *PROSE_FIELDS))
    taken = {plain(source.path) for sources in renamed for source in sources}
    kept = [name for name in others.columns if plain(name) not in taken | {"available"}]
    if RECORD in records.rows:
        table.rows = table.rows.with_columns(_with_only(records.rows[RECORD], kept))
    else:
        table.rows = table.rows.hstack(others.select(kept).get_columns())


def _read_ids(table: Table) -> None:
    """Make ids and groups text. A parent is in its variants' group, and the parent 0 is none."""
    rows = table.rows.with_columns(table.text("item_id"), table.text(GROUP))
    item, group = pl.col("item_id"), pl.col(GROUP)
    is_group = ~group.is_in(_NO_GROUP) | group.is_in(item.implode())
    as_parent = pl.when(item.is_in(group.implode())).then(item)
    table.rows = rows.with_columns(pl.when(is_group).then(group).otherwise(as_parent))


def _with_only(objects: pl.Series, names: Sequence[str]) -> pl.Series:
    wanted, decode = set(names), msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    items = ({n: v for n, v in decode(text).items() if n in wanted} for text in objects)
    return pl.Series(RECORD, [msgspec.json.encode(item).decode() for item in items], pl.String)


def _read_availability(table: Table) -> None:
    """Each of the words in a cell, which `|` joins, must say that the item is on offer."""
    words = table.text("available") if "available" not in table.rows else pl.col("available")
    said = words.cast(pl.String).fill_null("true").str.split("|")
    table.rows = table.rows.with_columns(truths=said.list.eval(cells.availability(pl.element())))
    if (unclear := table.rows.filter(pl.col("truths").list.contains(None))).height:
        raise InputError(
            f"In {table.name}, available must be true, false, a number in stock or empty: "
            f"{places(unclear, 'available')}. To offer all items, add --column "
            "items.available=; for other words, write a mapping."
        )
    table.rows = table.rows.with_columns(available=pl.col("truths").list.all()).drop("truths")


def _read_dates(table: Table, column: pl.Series, layout: Layout) -> None:
    """Write dates such as 21/01/2026 as ISO 8601, which filters can compare."""
    if not (evident := date_order(column)):
        return
    if (order := layout.dates or evident) == "ambiguous":
        table.notes.append(
            f"In {column.name}, the dates could be day-first or month-first, and stay text: "
            f"{places(table.rows.drop_nulls(column.name), column.name)}. Add --dates day-first or "
            "--dates month-first."
        )
        return
    times = parse_times(column.set(~column.str.contains(LOCAL_DATE).fill_null(False), None), order)
    iso = (
        times.cast(pl.Datetime("us")).dt.strftime("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00")
    )
    table.rows = table.rows.with_columns(iso.fill_null(column).alias(column.name))


def _read_numbers(table: Table, column: pl.Series) -> None:
    numbers = plain_numbers(column, bool(_LIKE_A_PRICE.search(name := column.name)))
    table.rows = table.rows.with_columns(numbers.alias(name))
    is_other = column.is_not_null() & numbers.cast(float, strict=False).is_null()
    is_numeric = 2 * is_other.sum() < column.count() or name == "price"
    if is_other.any() and is_numeric and not column.str.starts_with("{").any():
        table.notes.append(
            f"In {name}, these are no numbers, so no range filter passes them: "
            f"{places(table.rows.filter(is_other), name)}."
        )


def write_items(items: Sequence[Item], path: Path) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(msgspec.json.Encoder().encode_lines(items))


def feed_of(rows: pl.DataFrame) -> dict[str, Item]:
    """Convert an item file's rows to each item's fields, as a client would post them. Types are
    inferred cell by cell, so that one odd cell cannot make a whole column look changed."""
    feed = {}
    for row in (
        rows.with_columns(cs.decimal().cast(pl.Float64)).fill_nan(None).iter_rows(named=True)
    ):
        item_id, record = row.pop("item_id"), row.pop(RECORD, None)
        item = {field: _value(field, cell) for field, cell in row.items() if cell is not None}
        item |= msgspec.json.decode(record) if record else {}
        feed[item_id] = {field: value for field, value in item.items() if value is not None}
    return feed


def as_cell(value: Any) -> str | None:
    """Format a field's value as a cell of an item file."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return "|".join(as_cell(element) or "" for element in value)
    return msgspec.json.encode(value).decode()


def _value(field: str, cell: Any) -> Any:
    if field in PROSE_FIELDS and not isinstance(cell, str):
        return " ".join(map(as_text, values_of(msgspec.to_builtins(cell))))
    if not isinstance(cell, str) or field in PROSE_FIELDS or field == GROUP:
        return msgspec.to_builtins(cell)
    return [part.strip() for part in cell.split("|")] if "|" in cell else as_number(cell)
