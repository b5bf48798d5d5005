"""Telling a file's format by its first bytes, and opening it as a table of uninterpreted cells."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import polars as pl

from intently.errors import InputError
from intently.ingest import documents
from intently.ingest.containers import Content
from intently.ingest.delimited import RaggedError, delimited
from intently.ingest.layout import LINE, REST, Kind, Layout, numbered

_OTHER_FORMATS: Final = {
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"ARROW1|FEA1": "an Arrow or Feather file",
    rb"SQLite format": "an SQLite database",
    rb"(?s:.{8})DUCK": "a DuckDB database",
    rb"PGDMP": "a PostgreSQL dump",
    rb"%PDF": "a PDF document",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!": "a RAR archive",
    rb"(?s:.{257})ustar": "a tar archive",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"\x04\x22\x4d\x18": "an LZ4 file",
    rb"(?i:\s*<(!doctype )?html)": "a web page",
}
_TABLE_FORMATS: Final = {"_delta_log": "a Delta Lake table", ".hoodie": "a Hudi table"}
_WORKBOOKS: Final = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON: Final = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{\s*["}])')
_XML: Final = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|rss|feed)")
_CSV_NEEDS: Final = (
    "A CSV file needs no more cells in a row than its header has, and quotes around any cell that "
    "holds a quote or the separator."
)

# Polars would panic at a zone such as +05:30. Only the times since 1970 are read, never the zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


class Opened(NamedTuple):
    rows: pl.DataFrame
    """With the column LINE."""
    notes: list[str]


def opened(content: Content, layout: Layout, kind: Kind) -> Opened:
    name, head = content.name, content.head
    for pattern, other in _OTHER_FORMATS.items():
        if re.match(pattern, head):
            raise InputError(f"{name} is {other}. Export its table as CSV, JSON Lines or Parquet.")
    needs = "Check that it is whole."
    try:
        if head.startswith(b"PAR1") or name.endswith(".parquet"):
            return Opened(
                numbered([pl.read_parquet(content.source, glob=False, hive_partitioning=False)]), []
            )
        if head.startswith(_WORKBOOKS):
            return Opened(*delimited(_sheet(content), layout, kind))
        if layout.encoding or (b"\r" in head and b"\n" not in head):
            content = Content(name, text_of(content, layout.encoding).encode())
        if _JSON.match(head := content.head):
            needs = "JSON has objects, one a line or in an array, and a field keeps one shape."
            return Opened(documents.read(content.read(), layout, kind), [])
        if _XML.match(head):
            return Opened(_xml(content), [])
        needs = _CSV_NEEDS
        return Opened(*delimited(content.source, layout, kind))
    except pl.exceptions.NoDataError as error:
        raise InputError(f"{name} is empty. It needs a header row, then data.") from error
    except RaggedError as error:
        raise InputError(
            f"The lines of {name} have different numbers of cells. If each is a user and then "
            f"their items, add --header user_id,item_id{REST}"
        ) from error
    except (pl.exceptions.PolarsError, OSError, ValueError, ElementTree.ParseError) as error:
        if re.search("utf-?8", cause := str(error).splitlines()[0], re.IGNORECASE):
            raise _not_text(name, layout.encoding) from error
        raise InputError(f"{name} cannot be read: {cause}. {needs}") from error


def opened_folder(folder: Path) -> Opened:
    """A folder of Parquet files, with its Hive partitions as columns of text."""
    found = [name for marker, name in _TABLE_FORMATS.items() if any(folder.rglob(marker))]
    if found := found or ["an Iceberg table" for _ in folder.glob("metadata/*.metadata.json")]:
        raise InputError(
            f"{folder} is {found[0]}, whose files still hold deleted rows. Export it as plain "
            "Parquet, with the engine that wrote it or with polars' scan_delta or scan_iceberg."
        )

    def parts() -> Iterator[pl.DataFrame]:
        for file in sorted(folder.rglob("*.parquet")):
            names = file.relative_to(folder).parts
            if file.is_file() and not any(name[0] in "._" for name in names):  # Spark's own files.
                rows = opened(Content(str(file), file), Layout(), "events").rows.drop(LINE)
                pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
                yield rows.with_columns(
                    pl.lit(value).replace("__HIVE_DEFAULT_PARTITION__", None).alias(key)
                    for key, value in pairs
                    if key not in rows
                )

    if not (tables := list(parts())):
        raise InputError(f"The folder {folder} has no .parquet files. Name its files instead.")
    return Opened(numbered(tables), [])


def text_of(content: Content, encoding: str | None) -> str:
    try:
        return re.sub("\r\n?", "\n", content.read().decode(encoding or "utf-8-sig"))
    except (UnicodeError, LookupError) as error:
        raise _not_text(content.name, encoding) from error


def _not_text(name: str, encoding: str | None) -> InputError:
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text. Name its encoding: --encoding cp1252 for "
        "Excel's CSV, or --encoding utf-16 for its Unicode text."
    )


def _sheet(content: Content) -> bytes:
    """A workbook's one filled sheet as CSV, so that its header is found in the same way."""
    from fastexcel import FastExcelError

    try:
        sheets = pl.read_excel(
            content.read(),
            sheet_id=0,
            has_header=False,
            infer_schema_length=0,
            drop_empty_rows=False,
            raise_if_empty=False,
        )
    except FastExcelError as error:
        raise InputError(
            f"{content.name} is no workbook that can be read. Save it as CSV."
        ) from error
    if len(filled := {name: sheet for name, sheet in sheets.items() if sheet.height}) > 1:
        raise InputError(
            f"{content.name} has several sheets: {', '.join(filled)}. Save each as a file."
        )
    return "".join(sheet.write_csv(include_header=False) for sheet in filled.values()).encode()


def _xml(content: Content) -> pl.DataFrame:
    """The items of an RSS feed, or the entries of an Atom feed. A repeated tag is a list."""
    rows = []
    with content.open() as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.rpartition("}")[2] in {"item", "entry"}:
                cells: dict[str, dict[str, None]] = {}
                for child in element:
                    if text := (child.text or "").strip() or child.get("href"):
                        cells.setdefault(child.tag.rpartition("}")[2], {})[text] = None
                rows.append({tag: "|".join(texts) for tag, texts in cells.items()})
                element.clear()
    if not rows:
        raise InputError(f"{content.name} is XML, but no RSS or Atom feed. Export it as CSV.")
    return numbered([pl.DataFrame(rows, infer_schema_length=None)])
