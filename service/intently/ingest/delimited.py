"""Reading delimited text, with every cell as text, and finding where its table begins."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Final

import polars as pl

from intently.errors import InputError
from intently.ingest.layout import ITEM_NAMES, LINE, REST, USUAL_NAMES, Kind, Layout
from intently.ingest.mapping import known_layouts, plain

_SEPARATORS: Final = (",", ";", "\t", "::")
_LINES_SEARCHED: Final = 30
"""How far down a file the header is looked for, past any preamble. A round value."""
_KNOWN: Final = {
    plain(n) for f, aliases in (USUAL_NAMES | ITEM_NAMES).items() for n in (f, *aliases)
}


def delimited(source: Path | bytes, layout: Layout, kind: Kind) -> tuple[pl.DataFrame, list[str]]:
    """The rows, and notes on any skipped lines. Inferring types would merge the ids 007 and 7."""
    header = layout.items_header if kind == "items" else layout.header
    lines = pl.scan_lines(source, name="line", glob=False)
    top = lines.head(_LINES_SEARCHED).collect().to_series().to_list()
    place, has_names = _find_start(top, layout, header)
    separator, first = _separator(top[place]), place + has_names
    names = header.split(",") if header else None
    if len(separator) == 1 and separator != " " and not (header or "").endswith(REST):
        # Between tabs a quote is usually text, as in 5" nail, and would swallow the rows after it.
        is_quoted = separator != "\t" or any(re.search(r'(^|\t)".*"(\t|$)', line) for line in top)
        rows = pl.read_csv(
            source,
            separator=separator,
            quote_char='"' if is_quoted else None,
            skip_lines=place,
            has_header=first > place,
            infer_schema=False,
            glob=False,
        ).with_row_index(LINE, offset=first + 1)
    else:
        cells = top[place].split(separator.strip() or None)
        fits = names and (len(names) >= len(cells) or names[-1].endswith(REST))
        rows = _split(lines, first, separator, names if names and fits else cells)
    if names and len(names) != rows.width - 1:
        raise InputError(
            f"The header that you gave names {len(names)} columns, but the file has "
            f"{rows.width - 1}: {top[place][:80]}"
        )
    rows = _named(rows, names or rows.columns[1:])
    cells = pl.exclude(LINE).str.strip_chars().replace("", None)
    is_remarkable = any(map(str.strip, top[:place])) or (header and has_names)
    notes = [f"The header is on line {place + 1}."] if is_remarkable else []
    return rows.with_columns(cells), notes


def _find_start(top: Sequence[str], layout: Layout, header: str | None) -> tuple[int, bool]:
    """Find the line that the table begins on, and whether that line is a header.

    A data row can hold a known name too, such as `order`, but is no wider than the lines above it.
    """
    rows = {number: cells for number, line in enumerate(top) if (cells := _plain_cells(line))}
    if not rows:
        raise pl.exceptions.NoDataError
    given = [*layout.columns.values(), *(header or "").split(",")]
    known = _KNOWN | set(map(plain, filter(None, given)))
    if laid_out := [n for n, cells in rows.items() if not header and _is_known_layout(cells)]:
        return laid_out[0], True
    widest = [n for n in rows if all(len(rows[n]) > len(rows[m]) for m in rows if m < n)]
    header_like = [
        n for n, cells in rows.items() if 2 * sum(map(known.__contains__, cells)) > len(cells)
    ]
    if header:
        named = [n for n in widest if n in header_like]
        return (named or widest)[0], bool(named)
    likely = sorted({*widest, *(n for n in header_like if rows[n][1:] or rows[n] == ["itemid"])})
    for field in "item_id", "user_id":
        chosen = (column for name, column in layout.columns.items() if name.endswith(field))
        ids = set(map(plain, ("id", field, *USUAL_NAMES[field], *chosen)))
        if named := [n for n in likely if ids.intersection(rows[n])]:
            return named[0], True
    return max(widest, key=lambda n: bool(known.intersection(rows[n]))), True


def _is_known_layout(cells: list[str]) -> bool:
    marks = chain(*(mapping.recognised_by for mapping in known_layouts().values()))
    return any({*map(plain, names)} <= {*cells} for names in marks)


def _plain_cells(line: str) -> list[str]:
    cells = re.findall(rf'\s*"[^"]*"|[^{_separator(line)}]+', line)
    return [plain(cell) for cell in cells if cell.strip("\ufeff \r")]


def _separator(line: str) -> str:
    if re.fullmatch(r"[^\s,;:]+( +\d+)+", line.strip()):
        return " "
    return "::" if "::" in line else max(_SEPARATORS, key=line.count)


def _split(lines: pl.LazyFrame, first: int, separator: str, names: list[str]) -> pl.DataFrame:
    """Split what the CSV reader cannot: `::` or space separators, and lines of varying length."""
    text = pl.col("line").str.strip_chars("\ufeff \r")
    cells = text.str.extract_all(r"\S+") if separator == " " else text.str.split(separator)
    rows = lines.with_row_index(LINE, offset=1).slice(first).select(LINE, cells=cells)
    columns = [
        pl.col("cells").list.get(n, null_on_oob=True).alias(f"{n}") for n in range(len(names))
    ]
    if names[-1].endswith(REST):
        last = pl.col("cells").list.slice(len(names) - 1).alias("rest")
        table = rows.select(LINE, *columns[:-1], last).explode("rest").collect()
    else:
        is_long = (pl.col("cells").list.len() > len(names)).alias("\0long")
        table = rows.select(LINE, *columns, is_long).collect()
        if table.drop_in_place("\0long").any():
            raise RaggedError
    return _named(table, names)


class RaggedError(Exception):
    """Some lines have more cells than there are columns."""


def _named(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    names = [name.strip("\ufeff \r").removesuffix(REST) for name in names]
    if len(set(names)) == len(names):
        rows.columns = [LINE, *names]
    return rows
