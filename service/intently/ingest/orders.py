"""Reading the columns of an event file that describe orders."""

from itertools import product, starmap
from typing import Final

import polars as pl

from intently.domain.events import VIEW
from intently.domain.log import IS_LINE
from intently.domain.orders import type_and_sign
from intently.ingest.tables import Table

_LINE_KEY: Final = ["user_id", "order_id", "item_id", "line"]
_GUEST: Final = "guest-"
"""An order with no user is that of a guest, who is named after it."""


def read_orders(table: Table) -> None:
    """Add the columns `quantity`, `price` and `line`. Give a type to each row without one, and a
    user to each line."""
    rows = table.rows.with_columns(
        quantity=table.numbers("quantity"), price=table.numbers("price", least=0)
    )
    if rows.is_empty():
        table.rows = rows.with_columns(line=pl.lit(None, pl.Int32))
        return
    names = rows["type"].fill_null("").unique()
    kinds = product(names, [False, True], [False, True])
    readings = pl.DataFrame([*starmap(type_and_sign, kinds)], ["type", "sign"], orient="row")
    name = pl.col("type").fill_null("").cast(pl.Enum(names)).to_physical().cast(pl.UInt32)
    in_order, is_negative = pl.col("order_id").is_not_null(), pl.col("quantity").fill_null(1) < 0
    kind = rows.select(4 * name + 2 * in_order + is_negative).to_series()
    rows = rows.with_columns(
        type=readings["type"].replace("", VIEW).cast(pl.String).gather(kind),
        line=readings["sign"].replace(0, None).cast(pl.Int32).gather(kind),
    )
    if rows["line"].count() and rows["user_id"].has_nulls():
        guest = pl.when(IS_LINE).then(_GUEST + pl.col("order_id"))
        rows = rows.with_columns(pl.col("user_id").fill_null(guest))
    table.rows = rows.with_columns(_places(rows)) if rows["line"].count() else rows


def _places(rows: pl.DataFrame) -> pl.Series:
    """The `line` column, in which those that repeat an item of their order count up."""
    lines = rows.select("line", key=pl.struct(_LINE_KEY).hash()).with_row_index().filter(IS_LINE)
    key, number = pl.col("key"), pl.int_range(pl.len(), dtype=pl.Int32)
    first = pl.when(key.ne_missing(key.shift())).then(number).forward_fill()
    lines = lines.sort(key, maintain_order=True).with_columns(pl.col("line") * (number - first + 1))
    repeats = lines.filter(pl.col("line").abs() > 1).sort("index")
    return rows["line"].scatter(repeats["index"], repeats["line"])
