"""Opening a CSV or Parquet file as a table, and finding the columns that intently knows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import polars as pl
import polars.selectors as cs

from intently.contract.errors import InputError

LINE: Final = "\0line"
"""A column that no file has: the row's line in a CSV file, or its number in a Parquet file."""
_SEPARATORS: Final = ",;\t"
_EXAMPLES: Final = 3


@dataclass
class Table:
    """A file's usable rows, and what the user should know about the rest."""

    path: Path
    rows: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    prefix: str = ""
    """Of this file's fields in `--column`."""

    @classmethod
    def open(cls, path: Path) -> "Table":
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path; it must name one file.")
        try:
            rows = _read_parquet(path) if _is_parquet(path) else _read_csv(path)
        except pl.exceptions.NoDataError as error:
            raise InputError(f"{path} is empty. It needs a header row, then data.") from error
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(
                f"{path} cannot be read: {str(error).splitlines()[0]}. Save it as Parquet, or as "
                "UTF-8 CSV with the header first, no more cells in a row than it has, and "
                "quotes around any cell that holds a quote or the separator."
            ) from error
        return cls(path, rows.filter(~pl.all_horizontal(pl.exclude(LINE).is_null())))

    def summary(self, remark: str = "") -> str:
        return "\n  ".join([f"{self.path}: {self.rows.height:,} rows{remark}.", *self.notes])

    def name_columns(self, usual: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> None:
        """Give each field's column the field's name. It is the `chosen` one, else the one already
        so named, else one of its `usual` names; case and punctuation do not count."""
        renamed = {}
        for name, others in usual.items():
            found = self._columns([chosen.get(name, name)])
            if name in chosen and not found:
                raise self.missing(name, chosen[name])
            found = found or [c for c in self._columns(others) if c not in chosen.values()]
            if len(found) > 1:
                raise InputError(
                    f"In {self.path}, {' and '.join(found)} could each be the {name}. "
                    f"Say which, as in --column {self.prefix}{name}={found[0]}"
                )
            if found and found[0] != name:
                renamed[found[0]] = name
                self.notes.append(f"Column {found[0]} is the {name}.")
        displaced = set(renamed.values()) - set(renamed)
        self.rows = self.rows.drop(displaced, strict=False).rename(renamed)

    def missing(self, name: str, looked_for: str | None = None) -> InputError:
        found = ", ".join(column[:40] for column in self.rows.columns if column != LINE)
        return InputError(
            f"{self.path} has no {looked_for or name} column; its first line has: {found}. "
            f"Start the file with a header, and if the column has another name, "
            f"add --column {self.prefix}{name}=NAME."
        )

    def text(self, name: str) -> pl.Expr:
        """A column as opaque text, null where it is empty or absent."""
        if name not in self.rows:
            return pl.lit(None, pl.String).alias(name)
        column, values = pl.col(name), self.rows[name]
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise InputError(f"In {self.path}, {name} is a {values.dtype}. Export it as text.")
        if values.dtype.is_float():  # What pandas makes of whole numbers once one is missing.
            column = column.fill_nan(None)
            if not self.rows.select(((column % 1 == 0) & (column.abs() < 2**53)).all()).item():
                raise InputError(
                    f"In {self.path}, {name} holds floating-point numbers, which cannot be exact "
                    "ids. Export it as text or as integers."
                )
            column = column.cast(pl.Int64)
        return column.cast(pl.String).replace("", None)

    def skip(self, unusable: pl.Expr, reason: str, showing: str | None = None) -> None:
        """Drop the `unusable` rows, noting how many there were and where the first are."""
        skipped = self.rows.filter(unusable)
        if skipped.height:
            rows = "1 row" if skipped.height == 1 else f"{skipped.height:,} rows"
            self.notes.append(f"Skipped {rows} {reason}: {places(skipped, showing)}.")
            self.rows = self.rows.remove(unusable)

    def _columns(self, names: Sequence[str]) -> list[str]:
        exact = [name for name in names[:1] if name in self.rows and len(names) == 1]
        wanted = {_plain(name) for name in names}
        return exact or [c for c in self.rows.columns if c != LINE and _plain(c) in wanted]


def places(rows: pl.DataFrame, showing: str | None = None) -> str:
    """Name the first few rows' lines, each with its value in the column `showing`."""
    named = [
        f"line {row[LINE]}" + (f' "{str(row[showing] or "")[:40]}"' if showing else "")
        for row in rows.head(_EXAMPLES).iter_rows(named=True)
    ]
    return ", ".join(named) + (", ..." if rows.height > _EXAMPLES else "")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in {".parquet", ".pq"}


def _read_parquet(path: Path) -> pl.DataFrame:
    rows = pl.read_parquet(path, glob=False)
    return rows.cast({cs.categorical() | cs.enum(): pl.String}).with_row_index(LINE, offset=1)


def _read_csv(path: Path) -> pl.DataFrame:
    """Every cell as text, since inference would merge the ids 007 and 7."""
    header = pl.scan_lines(path, glob=False).filter(pl.first() != "").head(1).collect()
    line = "".join(header.to_series())
    if "\r" in line.strip():
        raise InputError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    separator = max(_SEPARATORS, key=line.count)
    # Between tabs a quote is usually text, as in 5" nail, and would swallow the rows after it.
    quote = None if separator == "\t" and '"' not in line else '"'
    rows = pl.read_csv(path, separator=separator, quote_char=quote, infer_schema=False, glob=False)
    names = [name.strip() for name in rows.columns]
    if len(set(names)) == len(names):
        rows.columns = names
    trimmed = rows.select(pl.all().str.strip_chars().replace("", None))
    return trimmed.with_row_index(LINE, offset=2)
