"""Reading the columns of an event file that describe orders."""

import polars as pl

from intently.domain.events import VIEW
from intently.domain.orders import type_and_sign
from intently.ingest.tables import Table


def read_orders(table: Table) -> None:
    """Add the columns `quantity`, `price` and `line`, and give a type to each row without one."""
    table.rows = table.rows.with_columns(
        quantity=table.numbers("quantity"), price=table.numbers("price", least=0)
    )
    facts = table.rows.select(
        "type",
        in_order=pl.col("order_id").is_not_null(),
        is_negative=pl.col("quantity").fill_null(1) < 0,
    )
    kinds = facts.unique()
    readings = [type_and_sign(*kind) for kind in kinds.iter_rows()]
    kinds = kinds.hstack(pl.DataFrame(readings, {"name": str, "sign": int}, orient="row"))
    read = facts.join(kinds, facts.columns, "left", nulls_equal=True, maintain_order="left")
    table.rows = table.rows.with_columns(
        type=read["name"].replace("", VIEW), line=read["sign"].replace(0, None)
    )
    if table.rows["line"].count():
        place = pl.int_range(1, pl.len() + 1).over("user_id", "order_id", "item_id", "line")
        table.rows = table.rows.with_columns(pl.col("line") * place)
