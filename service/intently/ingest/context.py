"""Reading the context of an event file's rows."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import polars as pl

from intently.domain.context import encode_context, parse_context
from intently.errors import InputError
from intently.ingest.tables import Table


def read_context(table: Table, names: Sequence[str]) -> pl.Expr | pl.Series:
    """Each row's encoded context: from the named columns, or else from a column `context` of
    objects, as an export has."""
    if names:
        try:
            cells = table.rows.select(pl.struct(_cell(table, name) for name in names))
            return _encoded(cells.to_series().struct.json_encode())
        except ValueError as error:
            raise InputError(f"In {table.path}, --context: {error}.") from error
    if "context" in table.rows:
        cells = table.rows.select("context")
        is_struct = cells["context"].dtype == pl.Struct
        with suppress(ValueError, pl.exceptions.PolarsError):
            texts = cells["context"].struct.json_encode() if is_struct else cells["context"]
            return _encoded(texts.cast(pl.String))
        table.notes.append("The column context is not used, as it is not a few short values.")
    return pl.lit(None, pl.String)


def _cell(table: Table, name: str) -> pl.Expr:
    if not (found := table.columns_named([name])):
        raise ValueError(f"there is no column {name}; it has {', '.join(table.header[:20])}")
    kind, cell = table.rows[found[0]].dtype, pl.col(found[0]).alias(name)
    return cell.fill_nan(None) if kind.is_float() else cell


def _encoded(objects: pl.Series) -> pl.Series:
    encoded = {
        text: encode_context(parse_context(msgspec.json.decode(text) or {})) or None
        for text in objects.drop_nulls().unique()
    }
    return objects.replace_strict(encoded, default=None, return_dtype=pl.String)
