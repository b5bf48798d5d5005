"""A file as a table: its rows, the mapping that gives their fields, and notes for the user."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import polars as pl

from intently.errors import InputError, counted
from intently.ingest.containers import contents_of
from intently.ingest.formats import opened, opened_folder
from intently.ingest.layout import LINE, Kind, Layout, numbered
from intently.ingest.mapping import Mapping, Source
from intently.ingest.numbers import plain_numbers
from intently.ingest.records import Records, as_text

_EXAMPLES: Final = 3
_LIKE_A_PATTERN: Final = re.compile(r"^(\*|\^.*\$)$")
"""Matches the column names that polars would take for patterns. They get an underscore."""
_ROWS_SAMPLED: Final = 10_000
"""How many rows are checked for ids that a spreadsheet rewrote. A round value."""
_MANGLED: Final = r"^\d(\.\d+)?E\+\d\d$", r"^\d+\.0$"

Given = Path | Sequence[Path] | pl.DataFrame
"""What a user has to read: a file or a folder, several, or a data frame."""


@dataclass
class Table:
    """A file's usable rows, and notes for the user on how it was read."""

    name: str
    rows: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    mapping: Mapping = field(default_factory=Mapping)
    items: pl.DataFrame = field(default_factory=pl.DataFrame)
    """What a log says of its items, as the rows of an item file."""
    settled: set[str] = field(default_factory=set)
    """The fields that were not guessed, and so are not asked about."""

    def __post_init__(self) -> None:
        self.rows.columns = [_LIKE_A_PATTERN.sub(r"\g<0>_", name) for name in self.rows.columns]

    @classmethod
    def all_in(cls, given: Given, layout: Layout, kind: Kind) -> Iterator[Table]:
        """A table for each file, and for each that is in a zip archive."""
        if isinstance(given, pl.DataFrame):
            yield cls("the items" if kind == "items" else "the log", numbered([given]))
            return
        for path in [given] if isinstance(given, Path) else given:
            if path.is_dir():
                yield cls(str(path), *opened_folder(path))
                continue
            for content in contents_of(path):
                rows, notes = opened(content, layout, kind)
                if rows.width > 1:
                    rows = rows.remove(pl.all_horizontal(pl.exclude(LINE).is_null()))
                yield cls(content.name, rows, notes)

    @classmethod
    def joined(cls, tables: Sequence[Table]) -> Table:
        if not tables[1:]:
            return tables[0]
        rows = pl.concat([table.rows for table in tables], how="diagonal_relaxed")
        items = pl.concat([table.items for table in tables], how="diagonal_relaxed")
        notes = [f"{table.name}: {note}" for table in tables for note in table.notes]
        return cls(", ".join(table.name for table in tables), rows, notes, tables[0].mapping, items)

    @property
    def header(self) -> list[str]:
        return [column for column in self.rows.columns if not column.startswith("\0")]

    def summary(self, remark: str = "") -> str:
        return "\n  ".join(
            [f"{self.name}: {counted(self.rows.height, 'row')}{remark}.", *self.notes]
        )

    def mapped(self, fields: dict[str, list[Source]]) -> tuple[pl.DataFrame, Records]:
        """The `fields` under the table's mapping, and the records that they were read from."""
        records = Records(self.rows, self.mapping.null)
        try:
            return records.mapped(self.mapping, fields), records
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.name} does not fit its mapping: {cause}.") from error

    def text(self, name: str) -> pl.Expr:
        """A column as opaque text, null where it is empty or absent."""
        if name not in self.rows:
            return pl.lit(None, pl.String).alias(name)
        column, kind = pl.col(name), self.rows.schema[name]
        is_uuid = kind == pl.Binary and self.rows.select((column.bin.size() == 16).all()).item()
        if kind.is_nested() or (kind == pl.Binary and not is_uuid):
            raise InputError(f"In {self.name}, {name} is a {kind}. Export it as text.")
        if kind.is_float():  # What pandas makes of whole numbers once one is missing.
            column = column.fill_nan(None)
            if not self.rows.select(((column % 1 == 0) & (column.abs() < 2**53)).all()).item():
                raise InputError(
                    f"In {self.name}, {name} holds floating-point numbers, which cannot be exact "
                    "ids. Export it as text or as integers."
                )
            return column.cast(pl.Int64).cast(pl.String)
        return column if kind == pl.String else as_text(column, kind)

    def numbers(self, name: str, least: float = -math.inf) -> pl.Series:
        """A column as numbers. Any other cell is null, and noted."""
        if name not in self.rows:
            return pl.repeat(None, self.rows.height, dtype=pl.Float64, eager=True)
        cells = self.rows[name]
        text = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
        numbers = plain_numbers(text, are_amounts=True) if text.dtype == pl.String else text
        numbers = numbers.cast(pl.Float64, strict=False)
        numbers = numbers.set(~numbers.is_finite() | (numbers < least), None)
        is_given = text.is_not_nan() if text.dtype.is_float() else text.is_not_null()
        if (unread := self.rows.filter(numbers.is_null() & is_given)).height:
            wanted = "number" if least < 0 else f"number from {least:g}"
            self.notes.append(
                f"Kept without their {name}, which is no {wanted}: {places(unread, name)}."
            )
        return numbers

    def note_mangled(self, name: str) -> None:
        """Warn if ids look rewritten as numbers (1.2E+11, 7.0), and so may not match other
        files."""
        top = self.rows.head(_ROWS_SAMPLED).select(LINE, self.text(name))
        rounded, floats = (top.filter(pl.col(name).str.contains(pattern)) for pattern in _MANGLED)
        if (found := floats if 2 * floats.height > top.height else rounded).height:
            self.notes.append(
                f"A spreadsheet or pandas seems to have rewritten {name} as numbers: "
                f"{places(found, name)}. If so, export it again as text."
            )

    def skip(self, unusable: pl.Expr, reason: str, showing: str | None = None) -> None:
        """Drop the `unusable` rows, noting how many there were and where the first are."""
        skipped = self.rows.filter(unusable)
        if skipped.height:
            rows = counted(skipped.height, "row")
            self.notes.append(f"Skipped {rows} {reason}: {places(skipped, showing)}.")
            self.rows = self.rows.remove(unusable)


def places(rows: pl.DataFrame, showing: str | None = None) -> str:
    """Name the first few rows' lines, each with its value in the column `showing`."""
    named = [
        f"line {row[LINE]}" + (f' "{str(row[showing] or "")[:40]}"' if showing else "")
        for row in rows.head(_EXAMPLES).iter_rows(named=True)
    ]
    return ", ".join(named) + (" and more" if rows.height > _EXAMPLES else "")
