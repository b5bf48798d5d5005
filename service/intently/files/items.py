"""Reading an item file."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from intently.contract.errors import InputError
from intently.files.events import ITEM_FILE_ID, USUAL_NAMES
from intently.files.tables import LINE, Table, places

_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)


def read_items(path: Path, columns: Mapping[str, str]) -> Table:
    """One row an item, with `item_id`, `available` and the file's other columns as they are."""
    table = Table.open(path)
    table.prefix = "items."
    # Unless told otherwise, the id is in the column that it has in the event file.
    shared = columns.get("item_id", "")
    chosen = columns.get(ITEM_FILE_ID, shared if shared in table.rows else None)
    usual = {"item_id": USUAL_NAMES["item_id"], "available": (), "title": (), "description": ()}
    table.name_columns(usual, {"item_id": chosen} if chosen else {})
    table.name_columns({"item_id": ("id",)}, {})
    if "item_id" not in table.rows:
        raise table.missing("item_id")
    table.rows = table.rows.with_columns(table.text("item_id"), table.text("available"))
    table.skip(pl.col("item_id").is_null(), "with no item_id")
    table.skip(~pl.col("item_id").is_last_distinct(), "whose item_id comes again", "item_id")
    if table.rows.is_empty():
        raise InputError(f"{path} lists no items. Export it again, or leave out --items.")

    word = pl.col("available").fill_null("true").str.to_lowercase()
    if (unclear := table.rows.filter(~word.is_in(list(_TRUTH)))).height:
        raise InputError(
            f"In {path}, available must be true, false or empty: {places(unclear, 'available')}."
        )
    table.rows = table.rows.with_columns(word.replace_strict(_TRUTH)).drop(LINE)
    return table
