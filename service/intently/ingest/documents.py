"""Opening JSON as a table: one object a line, an array of them, or an envelope around an array."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, Final

import msgspec
import polars as pl

from intently.domain.items import PROSE_FIELDS, as_text, values_of
from intently.ingest.layout import LINE, Kind, Layout, numbered
from intently.ingest.mapping import Mapping, known_layouts

RECORD: Final = "\0record"
"""The name of an added column in an item file: each whole object, whose fields keep their types."""
_ENVELOPES: Final = "batch", "data", "events", "records", "results", "rows"
_NOT_A_NUMBER: Final = re.compile(rb"(?<=[:\[,])\s*(NaN|-?Infinity)(?=\s*[,}\]])")
"""What Python writes for a missing number, although it is no JSON."""
_SAMPLED_BYTES: Final = 2**20
_check: Final = msgspec.json.Decoder(msgspec.Raw).decode_lines
_Object = dict[str, msgspec.Raw]


def read(text: bytes, layout: Layout, kind: Kind) -> pl.DataFrame:
    lines = as_lines(text)
    if kind == "items":
        return _items(lines)
    sample = lines[: lines.find(b"\n", _SAMPLED_BYTES) + 1 or None]
    keys = dict.fromkeys(chain(*msgspec.json.Decoder(_Object).decode_lines(sample)))
    mapping = layout.mapping_for(list(keys), kind)
    is_known = mapping and mapping.name in known_layouts() and not mapping.keep_others
    if mapping and is_known and not layout.chosen(kind) and "." not in "".join(keys):
        rows = by_mapping(lines, mapping)
        rows = rows.select(column for column in rows if column.name in keys or column.count())
    else:
        rows = pl.read_ndjson(lines, infer_schema_length=None)
    return rows.with_row_index(LINE, offset=1)


def by_mapping(lines: bytes, mapping: Mapping) -> pl.DataFrame:
    """Parse only what a mapping reads. That is quick, and the rest may have any shape."""
    _check(lines)  # Or a broken line would pass as empty.
    return pl.read_ndjson(lines, schema=_schema(mapping.paths), ignore_errors=True)


def as_lines(text: bytes) -> bytes:
    """A document's objects as JSON Lines."""
    text = text.removeprefix(b"\xef\xbb\xbf")
    if b"NaN" in text or b"Infinity" in text:
        try:
            _check(text)
        except msgspec.DecodeError:
            text = _NOT_A_NUMBER.sub(b"null", text)
    if re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", text):
        return text
    records = msgspec.json.decode(text, type=_Object | list[msgspec.Raw])
    if isinstance(records, dict):
        arrays = (records[key] for key in records if key in _ENVELOPES or len(records) == 1)
        array = next((raw for raw in arrays if re.match(rb"\[\s*[{\]]", raw)), None)
        records = msgspec.json.decode(array or b"[%b]" % text, type=list[msgspec.Raw])
    return b"\n".join(bytes(record).translate(None, b"\r\n") for record in records)


def _items(lines: bytes) -> pl.DataFrame:
    """Every cell is text, and a nested one is JSON, since items' fields vary in shape."""
    records = msgspec.json.Decoder(dict[str, Any]).decode_lines(lines)
    encode = msgspec.json.encode

    def cell(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else encode(value).decode()

    def prose(value: Any) -> str | None:
        return " ".join(map(as_text, values_of(value))) if isinstance(value, list) else cell(value)

    names = dict.fromkeys(chain(*records))
    readers = {name: prose if name in PROSE_FIELDS else cell for name in names}
    columns = {name: [readers[name](record.get(name)) for record in records] for name in names}
    columns[RECORD] = list(map(cell, records))
    return numbered([pl.DataFrame(columns, dict.fromkeys(columns, pl.String))])


def _schema(paths: Iterable[str]) -> pl.Schema:
    """The shape that some paths describe. Its leaves are text, and `[]` marks a list."""
    children: dict[str, list[str]] = {}
    lists = set()
    for path in paths:
        head, _, rest = path.partition(".")
        name, bracket, selector = head.partition("[")
        children.setdefault(name, []).extend(
            filter(None, [rest, selector.partition("=")[0].rstrip("]")])
        )
        lists |= {name} if bracket else set()
    shapes = {
        name: pl.Struct(_schema(rest)) if rest else pl.String() for name, rest in children.items()
    }
    return pl.Schema(
        {name: pl.List(shape) if name in lists else shape for name, shape in shapes.items()}
    )
