"""Opening Parquet, JSON Lines and delimited text as a table, with nothing interpreted yet."""

import gzip
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

import polars as pl
import polars.selectors as cs

from intently.errors import InputError
from intently.ingest.layout import ITEM_NAMES, REST, USUAL_NAMES, Layout, plain

LINE: Final = "\0line"
"""The name of an added column: the row's line in a text file, or its number in Parquet."""
_SEPARATORS: Final = (",", ";", "\t", "::")
_LINES_SEARCHED: Final = 30
"""How far down a file the header is looked for, past any preamble. A round value."""
_KNOWN: Final = {
    plain(n) for f, aliases in (USUAL_NAMES | ITEM_NAMES).items() for n in (f, *aliases)
}


def opened(path: Path, layout: Layout, header: str | None) -> tuple[pl.DataFrame, list[str]]:
    """Read a file's rows, and return them with notes for the user on any skipped lines."""
    if _is_parquet(path):
        return _parquet(path), []
    if is_json_lines(path):
        text = text_of(path, layout.encoding).encode()
        return pl.read_ndjson(text, infer_schema_length=None).with_row_index(LINE, offset=1), []
    source = text_of(path, layout.encoding).encode() if layout.encoding else path
    return _delimited(source, layout, header)


def is_json_lines(path: Path) -> bool:
    return bool(re.search(r"\.(jsonl|ndjson|json)(\.gz)?$", path.name.lower()))


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in {".parquet", ".pq"}


def needs_of(path: Path) -> str:
    """The remedy to show when a file of this format cannot be parsed."""
    if _is_parquet(path):
        return "Check that it is whole, and is Parquet."
    if is_json_lines(path):
        return "JSON Lines has one object a line, and a field cannot be a list and an object too."
    return (
        "A CSV file needs no more cells in a row than its header has, and quotes around any cell "
        "that holds a quote or the separator."
    )


def text_of(path: Path, encoding: str | None) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding=encoding or "utf-8-sig"
        ) as file:
            return str(file.read())
    except (UnicodeError, LookupError) as error:
        raise not_text(path, encoding) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or is no gzip file. Copy it again.") from error


def not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Name its encoding: --encoding cp1252 for "
        "Excel's CSV, or --encoding utf-16 for its Unicode text. Save a workbook as CSV first."
    )


def _parquet(path: Path) -> pl.DataFrame:
    files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    # Spark and Delta keep their own files under names that begin so.
    shown = (f for f in files if not any(n[0] in "._" for n in f.relative_to(path).parts))
    if not (files := [file for file in shown if file.is_file()]):
        raise InputError(f"The folder {path} has no .parquet files. Name one file instead.")
    return numbered(pl.read_parquet(f, glob=False, hive_partitioning=path.is_dir()) for f in files)


def numbered(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate tables, and add the LINE column."""
    texts = [part.cast({cs.categorical() | cs.enum(): pl.String}) for part in parts]
    return pl.concat(texts, how="diagonal_relaxed").with_row_index(LINE, offset=1)


def _delimited(
    source: Path | bytes, layout: Layout, header: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """Read delimited text with every cell as text, since inference would merge the ids 007 and
    7."""
    lines = pl.scan_lines(source, name="line", glob=False)
    top = lines.head(_LINES_SEARCHED).collect().to_series().to_list()
    if top and "\r" in top[0].strip():
        raise pl.exceptions.ComputeError("it ends its lines with CR alone; add --encoding utf-8")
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
    cells = pl.exclude(LINE).str.strip_chars().replace(["", *filter(None, [layout.null])], None)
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
