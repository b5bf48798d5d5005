"""Files of batch output: the users to write lists for, and the lists."""

from pathlib import Path
from typing import Final

import polars as pl

from intently.contract.disk import appearing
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
_FORMULA: Final = r"^[=+\-@\t\r]"
_NUMBER: Final = r"^[+-]?\d+(\.\d+)?$"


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


def check_output(path: Path) -> None:
    if path.suffix not in {".csv", ".parquet"}:
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv or .parquet.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")


def write_lists(lists: pl.DataFrame, path: Path) -> int:
    """Write the file whole or not at all. Returns how many cells were marked as text, with a
    leading apostrophe, because a spreadsheet would run them as formulas."""
    ids = pl.col(pl.String)
    runnable = ids.str.contains(_FORMULA) & ~ids.str.contains(_NUMBER)
    with appearing(path) as draft:
        if path.suffix == ".parquet":
            lists.write_parquet(draft)
            return 0
        lists.with_columns(pl.when(runnable).then("'" + ids).otherwise(ids).name.keep()).write_csv(
            draft
        )
    return int(lists.select(pl.sum_horizontal(runnable).sum()).item())
