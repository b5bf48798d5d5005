"""Tables as Parquet, or as CSV that is safe from formula injection."""

from pathlib import Path
from typing import Final

import polars as pl

from intently.errors import InputError
from intently.util.disk import atomic_write

_FORMULA: Final = r"^[=+\-@\t\r]"
_NUMBER: Final = r"^[+-]?\d+(\.\d+)?$"


def check_output(path: Path, *inputs: Path | None) -> None:
    if path.resolve() in (source.resolve() for source in inputs if source):
        raise InputError(f"Writing {path} would replace the input. Give -o another name.")
    if path.suffix not in {".csv", ".parquet"}:
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv or .parquet.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")


def spreadsheet_safe(table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before each cell that a spreadsheet would run, and count those."""
    text = pl.col(pl.String)
    runnable = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = table.with_columns(pl.when(runnable).then("'" + text).otherwise(text).name.keep())
    return safe, int(table.select(pl.sum_horizontal(runnable).sum()).item())


def scan_parquet(files: list[Path], schema: pl.Schema) -> pl.LazyFrame:
    """Scan files as one table. A column that was added since a file was written is null."""
    if not files:
        return pl.LazyFrame(schema=schema)
    return pl.scan_parquet(files, glob=False, schema=schema, missing_columns="insert")


def write_parquet(table: pl.LazyFrame, path: Path) -> None:
    """Write a Parquet file atomically."""
    with atomic_write(path) as draft:
        try:
            table.sink_parquet(draft)
        except pl.exceptions.ComputeError as error:  # Polars reports a full disk as this.
            raise OSError(f"Cannot write {path}: {error}") from error


def write_table(table: pl.DataFrame, path: Path) -> str:
    """Write CSV or Parquet atomically. Returns a warning for the user, or an empty string."""
    if path.suffix == ".parquet":
        write_parquet(table.lazy(), path)
        return ""
    with atomic_write(path) as draft:
        safe, marked = spreadsheet_safe(table)
        safe.write_csv(draft)
    warning = (
        f"\n{marked:,} cells got a leading ' so that spreadsheets do not run them as formulas. "
        "Write .parquet for the exact text."
    )
    return warning if marked else ""
