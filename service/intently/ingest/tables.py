"""A file as a table: mapping its columns to fields, and skipping unusable rows."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import polars as pl

from intently.domain.events import DAY
from intently.errors import InputError, counted
from intently.ingest.formats import LINE, RaggedError, needs_of, not_text, numbered, opened
from intently.ingest.layout import REST, Layout, plain
from intently.ingest.numbers import plain_numbers
from intently.ingest.times import parse_times

_EXAMPLES: Final = 3
_ROWS_SAMPLED: Final = 10_000
"""How many rows are checked for ids that a spreadsheet rewrote. A round value."""
_MANGLED: Final = r"^\d(\.\d+)?E\+\d\d$", r"^\d+\.0$"
_NUMBER: Final = re.compile(r"\d")


@dataclass
class Table:
    """A file's usable rows, and notes for the user on how it was read."""

    path: Path
    rows: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    prefix: str = ""
    """The prefix of this file's fields in `--column`: `items.` for an item file."""
    sources: dict[str, str] = field(default_factory=dict)
    """The name that each field's column has in the file."""

    @classmethod
    def open(cls, path: Path | pl.DataFrame, layout: Layout, prefix: str = "") -> Table:
        if isinstance(path, pl.DataFrame):
            return cls(Path("the items" if prefix else "the log"), numbered([path]), [], prefix)
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path; it must name one file.")
        try:
            rows, notes = opened(path, layout, layout.items_header if prefix else layout.header)
        except pl.exceptions.NoDataError as error:
            raise InputError(f"{path} is empty. It needs a header row, then data.") from error
        except RaggedError as error:
            raise InputError(
                f"The lines of {path} have different numbers of cells. If each is a user and then "
                f"their items, add --header user_id,item_id{REST}"
            ) from error
        except (pl.exceptions.PolarsError, OSError) as error:
            if (
                re.search("utf-?8", cause := str(error).splitlines()[0], re.IGNORECASE)
                and "--" not in cause
            ):
                raise not_text(path, layout.encoding) from error
            raise InputError(f"{path} cannot be read: {cause}. {needs_of(path)}") from error
        return cls(path, rows.filter(~pl.all_horizontal(pl.exclude(LINE).is_null())), notes, prefix)

    @property
    def header(self) -> list[str]:
        return [column for column in self.rows.columns if column != LINE]

    def summary(self, remark: str = "") -> str:
        return "\n  ".join(
            [f"{self.path}: {counted(self.rows.height, 'row')}{remark}.", *self.notes]
        )

    def name_columns(self, usual: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> None:
        """Rename each field's column to the field's name. It is the `chosen` column, else the one
        already so named, else one with a `usual` name; case and punctuation do not count."""
        taken: dict[str, str] = {}
        for name, others in usual.items():
            found = self.columns_named([chosen.get(name, name)])
            if name in chosen and not found:
                raise self.missing(name, chosen[name])
            found = found or [c for c in self.columns_named(others) if c not in chosen.values()]
            if len(found) > 1:
                raise InputError(
                    f"In {self.path}, {' and '.join(found)} could each be the {name}. "
                    f"Say which, as in --column {self.prefix}{name}={found[0]}"
                )
            if found and taken.setdefault(found[0], name) != name:
                raise InputError(
                    f"In {self.path}, {found[0]} cannot be both the {taken[found[0]]} and the "
                    f"{name}. Give one of them another --column."
                )
            if found and found[0] != name:
                self.notes.append(f"Column {found[0]} is the {name}.")
        self.sources |= {name: column for column, name in taken.items()}
        renamed = {column: name for column, name in taken.items() if column != name}
        displaced = set(renamed.values()) - set(renamed)
        self.rows = self.rows.drop(displaced, strict=False).rename(renamed)

    def missing(self, name: str, looked_for: str | None = None) -> InputError:
        """The error for a missing column, with the option that would name it."""
        cells = self.header
        start = f"{self.path} has no {looked_for or name} column; its first line has: "
        start += ", ".join(cell[:40] for cell in cells[:20])
        if not any(_NUMBER.match(cell) for cell in cells):
            return InputError(f"{start}. Name it with --column {self.prefix}{name}=NAME.")
        option = "--items-header" if self.prefix else "--header"
        return InputError(
            f"{start}. If it has no header, name its columns in their order, for instance: "
            f"{option} {','.join(self._likely_names(cells))}"
        )

    def _likely_names(self, cells: Sequence[str]) -> Iterator[str]:
        """Guess a header from the first row's cells. It is only suggested, never applied."""
        names = ["item_id", "title", "categories"] if self.prefix else ["user_id", "item_id"]
        times = parse_times(pl.Series(cells)).fill_null(0)
        for number, (cell, time) in enumerate(zip(cells, times, strict=True)):
            kind = "timestamp" if time > 3650 * DAY else "rating" if _NUMBER.match(cell) else "type"
            if number == len(names):
                names.append(f"column{number + 1}" if self.prefix or kind in names else kind)
            yield names[number]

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

    def numbers(self, name: str, least: float = -math.inf) -> pl.Series:
        """A column as numbers. Any other cell is null, and noted."""
        if name not in self.rows:
            return pl.repeat(None, self.rows.height, dtype=pl.Float64, eager=True)
        text = self.rows[name].cast(pl.String)
        numbers = plain_numbers(text).cast(pl.Float64, strict=False)
        numbers = numbers.set(~numbers.is_finite() | (numbers < least), None)
        if (unread := self.rows.filter(numbers.is_null() & text.is_not_null())).height:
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

    def columns_named(self, names: Sequence[str]) -> list[str]:
        exact = [name for name in names[:1] if name in self.rows and len(names) == 1]
        wanted = {plain(name) for name in names}
        return exact or [c for c in self.rows.columns if c != LINE and plain(c) in wanted]


def places(rows: pl.DataFrame, showing: str | None = None) -> str:
    """Name the first few rows' lines, each with its value in the column `showing`."""
    named = [
        f"line {row[LINE]}" + (f' "{str(row[showing] or "")[:40]}"' if showing else "")
        for row in rows.head(_EXAMPLES).iter_rows(named=True)
    ]
    return ", ".join(named) + (" and more" if rows.height > _EXAMPLES else "")
