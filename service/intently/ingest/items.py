"""Reading and writing item files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import polars.selectors as cs
from pydantic import ValidationError

from intently.domain.items import GROUP, PROSE_FIELDS, Item, as_number, as_text, values_of
from intently.errors import InputError, field_problems
from intently.ingest.formats import LINE, is_json_lines, text_of
from intently.ingest.layout import ITEM_NAMES, ITEMS, Layout
from intently.ingest.numbers import plain_numbers
from intently.ingest.tables import Table, places
from intently.schemas.items import PostedItem
from intently.util.disk import atomic_write

_UNNAMED = r"^(Unnamed: \d+|_duplicated_\d+|__index_level_\d+__)?$"
"""Matches the names of pandas' index columns and of a spreadsheet's empty columns."""
_JSON = "\0fields"
_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)


def read_items(path: Path | pl.DataFrame, layout: Layout) -> Table:
    """Read an item file as one row an item: `item_id`, `available` and its other columns."""
    if isinstance(path, Path) and is_json_lines(path):
        return _read_json_lines(path, layout)
    table = Table.open(path, layout, ITEMS)
    chosen = {
        n.removeprefix(ITEMS): column for n, column in layout.columns.items() if n.startswith(ITEMS)
    }
    # Unless told otherwise, the id is in the column that it has in the event file.
    if (shared := layout.columns.get("item_id")) and shared in table.rows:
        chosen.setdefault("item_id", shared)
    table.name_columns(dict.fromkeys(chosen, ()) | ITEM_NAMES, chosen)
    table.name_columns({"item_id": ("id",)}, {})
    if "item_id" not in table.rows:
        raise table.missing("item_id")
    table.rows = table.rows.drop(cs.matches(_UNNAMED))
    table.rows = table.rows.with_columns(
        table.text("item_id"), table.text("available"), table.text(GROUP)
    )
    table.skip(pl.col("item_id").is_null(), "with no item_id")
    table.skip(~pl.col("item_id").is_last_distinct(), "whose item_id comes again", "item_id")
    if table.rows.is_empty():
        raise _empty(table.path)
    table.note_mangled("item_id")

    word = pl.col("available").fill_null("true").str.to_lowercase()
    if (unclear := table.rows.filter(~word.is_in(list(_TRUTH)))).height:
        raise InputError(
            f"In {table.path}, available must be true, false or empty: "
            f"{places(unclear, 'available')}."
        )
    attributes = cs.string() - cs.by_name("item_id", GROUP, *PROSE_FIELDS, require_all=False)
    table.rows = table.rows.with_columns(word.replace_strict(_TRUTH))
    for cells in table.rows.select(attributes):
        _read_numbers(table, cells)
    lists = cs.ends_with(":token_seq").str.replace_all(" ", "|")  # RecBole's list columns.
    table.rows = (
        table.rows.with_columns(lists)
        .rename(lambda name: re.sub(r":(token|float)(_seq)?$", "", name))
        .drop(LINE)
    )
    return table


def _read_numbers(table: Table, cells: pl.Series) -> None:
    table.rows = table.rows.with_columns(plain_numbers(cells).alias(name := cells.name))
    is_other = cells.is_not_null() & table.rows[name].cast(float, strict=False).is_null()
    if 0 < 2 * is_other.sum() < cells.count():
        table.notes.append(
            f"In {name}, these are no numbers, so no range filter passes them: "
            f"{places(table.rows.filter(is_other), name)}."
        )


def _read_json_lines(path: Path, layout: Layout) -> Table:
    """Read items in the API's form, one a line. Their fields keep their JSON types."""
    items = {}
    for number, line in enumerate(text_of(path, layout.encoding).split("\n"), start=1):
        try:
            if line.strip():
                item = PostedItem.model_validate_json(line)
                fields = {name: value for name, value in item.given().items() if value is not None}
                items[item.item_id] = msgspec.json.encode({"available": True} | fields)
        except ValidationError as error:
            problem = ": ".join(filter(None, field_problems(error.errors())[0]))
            raise InputError(f"In {path}, line {number} is no item: {problem}.") from error
    if not items:
        raise _empty(path)
    return Table(path, pl.DataFrame({"item_id": list(items), _JSON: list(items.values())}))


def _empty(path: Path) -> InputError:
    return InputError(f"{path} lists no items. Export it again, or leave out --items.")


def write_items(items: Sequence[Item], path: Path) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(msgspec.json.Encoder().encode_lines(items))


def feed_of(rows: pl.DataFrame) -> dict[str, Item]:
    """Convert an item file's rows to each item's fields, as a client would post them. Types are
    inferred cell by cell, so that one odd cell cannot make a whole column look changed."""
    if _JSON in rows:
        return {item_id: msgspec.json.decode(fields) for item_id, fields in rows.iter_rows()}
    rows = rows.with_columns(cs.decimal().cast(pl.Float64)).fill_nan(None)
    return {
        row.pop("item_id"): {f: _value(f, cell) for f, cell in row.items() if cell is not None}
        for row in rows.iter_rows(named=True)
    }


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
