"""Applying a mapping to a file's records: following its paths, and working out its fields."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Final

import polars as pl

from intently.ingest.layout import LINE
from intently.ingest.mapping import PLACEHOLDER, Conditions, Mapping, Source, plain

_SELECTION: Final = re.compile(r"(.+)\[(\w+)=([^\]]*)\]")
"""A list's path, and then `[key=value]` to pick one of its objects."""


class Records:
    """A table, which gains a column for each nested value that a path leads to."""

    def __init__(self, rows: pl.DataFrame, nulls: Sequence[str] = ()) -> None:
        self.rows, self._nulls = rows, ["", *nulls]
        self._found: dict[str, str | None] = {}

    def mapped(self, mapping: Mapping, fields: dict[str, list[Source]]) -> pl.DataFrame:
        """LINE and the `fields` that have a source in the file. A path through a list gives a row
        for each element; in an item file, only the id's does."""
        unnested = fields.values() if mapping.kind == "events" else [fields.get("item_id", [])]
        for source in chain(*unnested):
            for path in source.paths:
                self.find(path, unnest=True)
        for path in chain(mapping.paths, *(one.paths for one in chain(*fields.values()))):
            self.find(path)
        for conditions in filter(self._has_all, mapping.skip):
            self.rows = self.rows.remove(self._holds(conditions))
        if mapping.inherit and (group := self._first(mapping.inherit.by)) is not None:
            cells = [self._text(path) for path in mapping.inherit.columns if self.find(path)]
            self.rows = self.rows.with_columns(
                cell.fill_null(
                    pl.when(group.is_not_null()).then(cell.drop_nulls().first().over(group))
                )
                for cell in cells
            )
        values = {name: self._first(sources) for name, sources in fields.items()}
        rows = self.rows.select(LINE, **{n: v for n, v in values.items() if v is not None})
        if mapping.resends and {"event_id", "item_id", "order_id"} <= {*rows.columns}:
            lines = rows.select(LINE, "event_id", "item_id", "order_id").drop_nulls()
            resent = lines.filter(pl.col(LINE) > pl.col(LINE).min().over("event_id", "item_id"))
            return rows.remove(pl.col(LINE).is_in(resent[LINE].implode()))
        return rows

    def find(self, path: str, unnest: bool = False) -> str | None:
        """The column that has a path's values, or None. Case and punctuation do not count. To
        `unnest` is to give each element of a list its row, which only a path's first use can."""
        if path not in self._found:
            self._found[path] = self._follow(path, unnest)
        return self._found[path]

    def unused(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The values of some of the file's `rows` that no path has led to, nested ones too."""
        others, read = Records(rows), {plain(path) for path in self._found}
        for name in rows.columns:
            with suppress(pl.exceptions.PolarsError):  # Text may only look like JSON.
                others._decoded(name)
        paths = [path for path in leaves(others.rows.schema) if plain(path) not in read]
        found = {path: others.find(path) for path in paths}
        return pl.DataFrame({path: others.rows[name] for path, name in found.items() if name})

    def _follow(self, path: str, unnest: bool) -> str | None:
        if column := _named(path, self.rows.columns):  # As a flattened file has it.
            return column
        if selection := _SELECTION.fullmatch(path):
            outer = self.find(selection[1])
            return outer and self._picked(outer, selection[2], selection[3])
        parent, _, name = path.removesuffix("[]").rpartition(".")
        outer = parent and self.find(parent, unnest)
        return self._child(outer, name, unnest) if outer else None

    def _child(self, outer: str, name: str, unnest: bool) -> str | None:
        kind = self._decoded(outer)
        if isinstance(kind, pl.List) and unnest:
            self.rows = self.rows.explode(outer, empty_as_null=True)
            kind = self.rows.schema[outer]
        inner = kind.inner if isinstance(kind, pl.List) else kind
        if not isinstance(inner, pl.Struct) or not (field := _named(name, inner.to_schema())):
            return None
        values = pl.col(outer).struct.field(field)
        if isinstance(kind, pl.List):
            values = pl.col(outer).list.eval(pl.element().struct.field(field))
        self.rows = self.rows.with_columns(values.alias(column := f"\0{outer}.{field}"))
        return column

    def _picked(self, outer: str, key: str, value: str) -> str | None:
        kind = self._decoded(outer)
        if not isinstance(kind, pl.List) or key not in getattr(kind.inner, "to_schema", dict)():
            return None
        is_wanted = pl.element().struct.field(key).cast(pl.String) == value
        picked = pl.col(outer).list.filter(is_wanted).list.first()
        self.rows = self.rows.with_columns(picked.alias(column := f"\0{outer}[{key}={value}]"))
        return column

    def _decoded(self, column: str) -> pl.DataType:
        """A column's type, once any JSON in its cells is parsed, as a warehouse's CSV has it."""
        cells = self.rows[column]
        if cells.dtype == pl.String and (is_json := cells.str.contains(r"^\s*[\[{]")).any():
            nested = cells.set(~is_json.fill_null(False), None)
            self.rows = self.rows.with_columns(nested.str.json_decode(infer_schema_length=None))
        return self.rows.schema[column]

    def _first(self, sources: Sequence[Source]) -> pl.Expr | None:
        present = [source for source in sources if self._has_all(source.paths)]
        filled = [s for s in present if not s.path or self.rows[self._found[s.path] or ""].count()]
        if not (present := filled or present[:1]):
            return None
        first, *others = present
        if not (others or first.text or first.when or first.map or first.split):
            column = self._found[first.path] or ""  # It keeps its type, such as that of a time.
            return (
                self._text(first.path) if self.rows[column].dtype == pl.String else pl.col(column)
            )
        return pl.coalesce(map(self._value, present))

    def _value(self, source: Source) -> pl.Expr:
        if source.path:
            value = self._text(source.path)
        else:
            parts = enumerate(PLACEHOLDER.split(source.text))
            value = pl.concat_str(self._text(p) if n % 2 else pl.lit(p) for n, p in parts)
        if source.map:
            new = {plain(old): name for old, name in source.map.items()}
            olds = self.rows.select(value.drop_nulls().unique()).to_series()
            by_old = {old: new.get(plain(old)) for old in olds}
            value = value.replace_strict(by_old, default=None, return_dtype=pl.String)
        if marks := "".join(rf"\x{{{ord(mark):x}}}" for mark in source.split):
            entry = pl.element().str.replace_all(r"\\(.)", "${1}").str.strip_chars()
            entries = value.str.extract_all(rf"(?:\\.|[^{marks}])+").list.eval(entry)
            value = entries.list.filter(pl.element() != "").list.unique(maintain_order=True)
        return pl.when(self._holds(source.when)).then(value) if source.when else value

    def _holds(self, conditions: Conditions) -> pl.Expr:
        return pl.all_horizontal(
            self._text(path).fill_null("").str.contains(f"(?is)^(?:{pattern})$")
            for path, pattern in conditions.items()
        )

    def _has_all(self, paths: Iterable[str]) -> bool:
        return all(map(self.find, paths))

    def _text(self, path: str) -> pl.Expr:
        name = self._found[path] or ""
        text = as_text(pl.col(name), self.rows.schema[name])
        return pl.when(~text.is_in(self._nulls)).then(text).alias(name)


def leaves(schema: pl.Schema, parent: str = "") -> Iterator[str]:
    """The paths of a table's values, the nested ones too."""
    for name, kind in schema.items():
        inner = kind.inner if isinstance(kind, pl.List) else kind
        if isinstance(inner, pl.Struct):
            yield from leaves(pl.Schema(inner.to_schema()), f"{parent}{name}.")
        else:
            yield parent + name


def as_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Values as they were written: 7 is not 7.0, and sixteen bytes are a UUID."""
    if kind.is_float() or kind.is_decimal():
        text = (column.fill_nan(None) if kind.is_float() else column).cast(pl.String)
        return text.str.replace(r"\.0*$", "")
    if isinstance(kind, pl.Datetime):  # In UTC, as polars cannot write a zone such as +05:30.
        return column.to_physical().cast(pl.Datetime(kind.time_unit)).cast(pl.String)
    if kind == pl.Binary:
        parts = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
        return column.bin.encode("hex").str.replace(parts, "${1}-${2}-${3}-${4}-${5}")
    if isinstance(kind, pl.List) and not kind.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join("|")
    return column.cast(pl.String)


def _named(name: str, columns: Iterable[str]) -> str | None:
    alike = [c for c in columns if plain(c) == plain(name) and not c.startswith("\0")]
    return name if name in alike else next(iter(alike), None)
