"""Batch output: the users to write lists for, and the columns of the lists."""

from pathlib import Path
from typing import Final

import polars as pl

from intently.contract.errors import InputError
from intently.files.events import USUAL_NAMES
from intently.files.tables import Table

LIST_SCHEMA: Final = pl.Schema(
    {
        "user_id": pl.String(),
        "rank": pl.Int32(),
        "item_id": pl.String(),
        "score": pl.Float64(),
        "strategy": pl.String(),
    }
)


def read_users(path: Path) -> list[str]:
    """The distinct ids of a table's `user_id` column, or of a file with one id a line."""
    table = Table.open(path)
    table.name_columns({"user_id": USUAL_NAMES["user_id"]}, {})
    _, first, *others = table.rows.columns
    if "user_id" not in table.rows and (others or path.suffix == ".parquet"):
        raise InputError(f"{path} needs a user_id column, or else one user id a line.")
    header, name = ([], "user_id") if "user_id" in table.rows else ([first], first)
    users = table.rows.select(table.text(name).drop_nulls()).to_series()
    return list(dict.fromkeys([*header, *users]))
