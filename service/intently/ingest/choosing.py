"""Choosing a file's mapping: a known layout or its usual column names, under the user's options."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final

import polars as pl

from intently.domain.items import PROSE_FIELDS
from intently.errors import InputError
from intently.ingest import cells
from intently.ingest.headers import likely_header
from intently.ingest.layout import (
    CONTEXT,
    ITEM_NAMES,
    ITEMS,
    LOGGED_NAMES,
    USUAL_NAMES,
    Kind,
    Layout,
)
from intently.ingest.mapping import PLAIN, Mapping, Source, plain, sources_of
from intently.ingest.records import Records
from intently.ingest.tables import Table

_NUMBER: Final = re.compile(r"\d")
_PATHS_SHOWN: Final = 30
_MAY_SHARE: Final = frozenset({"order_id", "quantity", "price", "list_id", "context"})
"""A column of such a name may be chosen for another field, as by `--column value=price`."""

Names = dict[str, tuple[str, ...]]
Paths = dict[str, str]


def choose_mapping(table: Table, layout: Layout, kind: Kind) -> None:
    """Set the table's mapping."""
    chosen = layout.chosen(kind)
    if kind == "items" and (shared := layout.columns.get("item_id")) in table.header:
        chosen.setdefault("item_id", shared or "")  # The id is in the column that the log has.
    records = Records(table.rows.head(1_000))
    for name, given in chosen.items():
        for source in _sources(given, name):
            if path := next((path for path in source.paths if not records.find(path)), None):
                raise missing(table, name, kind, path)
    if mapping := layout.mapping_for(table.header, kind):
        table.notes.append(f"The layout is {mapping.name}.")
    else:
        _refuse_item_file(table, layout, kind)
        mapping = Mapping(keep_others=True)
    fields = {"events": dict(mapping.events), "items": dict(mapping.items)}
    if mapping.keep_others:
        paths = ((name, one.path) for name, sources in fields[kind].items() for one in sources)
        present = {name: path for name, path in reversed([*paths]) if records.find(path)}
        guessed = _guessed(table, present | chosen, kind)
        fields[kind] |= getattr(guessed, kind)
        fields["items"] = guessed.items | fields["items"] if kind == "events" else fields["items"]
    fields[kind] |= {name: _sources(given, name) for name, given in chosen.items()}
    if kind == "events":  # These may be meant for an item file instead.
        of_items = layout.chosen("items").items()
        described = {n: p for n, p in of_items if n not in ITEM_NAMES.keys() - PROSE_FIELDS}
        fields["items"] |= {
            n: _sources(p, n) for n, p in described.items() if not p or records.find(p)
        }
    if layout.split_items and kind == "events":
        ids = fields[kind].get("item_id", [])
        fields[kind]["item_id"] = [
            one.model_copy(update={"split": layout.split_items}) for one in ids
        ]
    update = {part: {n: s for n, s in named.items() if s} for part, named in fields.items()}
    nulls = [*mapping.null, *filter(None, [layout.null])]
    table.mapping = mapping.model_copy(update=update | {"null": nulls})


def _sources(given: str, name: str) -> list[Source]:
    """The sources for a `--column`. An item is available only if all of several columns say so."""
    if name == "available" and "," in given:
        paths = given.split(",")  # A blank cell says nothing.
        return [Source(text="|".join(f"{{{p}}}" for p in paths)), *(Source(path=p) for p in paths)]
    return [Source(**source) for source in sources_of(given)] if given else []


def _refuse_item_file(table: Table, layout: Layout, kind: Kind) -> None:
    mapping = kind == "events" and not layout.columns and layout.mapping_for(table.header, "items")
    if mapping and mapping.fits(table.header) and not _named(table, ["user_id"]):
        raise InputError(f"{table.name} lists items, as {mapping.name}. Give it with --items.")


def _guessed(table: Table, chosen: Paths, kind: Kind) -> Mapping:
    if kind == "items":
        found = by_names(table, ITEM_NAMES, chosen, ITEMS)
        found = by_names(table, {"item_id": ("id",)}, chosen | found, ITEMS) | found
        return Mapping.model_validate({"items": found})
    # A column named order is an order's number, unless it is chosen.
    names: Names = {name: usual for name, usual in USUAL_NAMES.items() if name != "order"}
    found = {} if "timestamp" in chosen else _date_and_time(table)
    found |= by_names(table, names, chosen | found)
    if "anonymous_id" not in found | chosen:
        found |= by_names(table, {"user_id": ("session_id",)}, chosen | found)
    return Mapping.model_validate({"events": found, "items": _logged(table, chosen | found)})


def by_names(table: Table, names: Names, chosen: Paths, prefix: str = "") -> Paths:
    """The column of each field that is not `chosen`: one so named, or with a usual name."""
    found, taken = {}, {plain(path): name for name, path in chosen.items() if CONTEXT not in name}
    for name, usual in names.items():
        if name in chosen or (name in _MAY_SHARE and plain(name) in taken):
            continue
        columns = _named(table, [name]) or [
            c for c in _named(table, usual) if plain(c) not in taken
        ]
        if columns and (other := taken.get(plain(columns[0]))) and not prefix:
            raise InputError(
                f"In {table.name}, {columns[0]} cannot be both the {name} and the {other}. Give "
                "one of them another --column."
            )
        if len(columns) > 1:
            likely = cells.finest_times(table.rows.select(columns)) if name == "timestamp" else []
            raise InputError(
                f"In {table.name}, {' and '.join(columns)} could each be the {name}. "
                f"Say which, as in {option(prefix + name, (likely or columns)[0])}"
            )
        if columns and plain(columns[0]) not in taken:
            found[name] = columns[0]
            if columns != [name]:
                table.notes.append(f"Column {columns[0]} is the {name}.")
    return found


def _named(table: Table, names: Sequence[str]) -> list[str]:
    wanted = {plain(name) for name in names}
    exact = [name for name in names[:1] if name in table.header and len(names) == 1]
    return exact or [column for column in table.header if plain(column) in wanted]


def _date_and_time(table: Table) -> Paths:
    """The timestamp, if one column has dates and another their times of day."""
    times = [c for c in table.header if cells.has_times_of_day(table.rows[c])]
    dates = [c for c in table.header if times and cells.has_only_dates(table.rows[c])]
    times = [c for c in times if "time" in plain(c)] or [
        c for c in times if not _named(table, USUAL_NAMES["timestamp"])
    ]
    if len(times) != 1 or len(dates) != 1:
        return {}
    table.notes.append(f"Columns {dates[0]} and {times[0]} are the timestamp.")
    return {"timestamp": f"{{{dates[0]}}} {{{times[0]}}}"}


def _logged(table: Table, taken: Paths) -> Paths:
    """The columns of a log that describe its items, if one has their titles."""
    found = {}
    for name, usual in LOGGED_NAMES.items():
        columns = (column for one in usual for column in _named(table, [one]))
        if column := next((c for c in columns if c not in taken.values()), None):
            found[name] = column
    if "title" not in found or taken.get("item_id") not in table.header:
        return {}
    top = table.rows.head(10_000).drop_nulls(found["title"])
    are_titles = 2 * top[found["title"]].n_unique() > top[taken["item_id"]].n_unique()
    return found if are_titles and top[found["title"]].dtype == pl.String else {}


def option(field: str, path: str) -> str:
    """A `--column` as it is typed in a shell."""
    return f"--column {shlex.quote(f'{field}={path}')}"


def missing(table: Table, name: str, kind: Kind, looked_for: str | None = None) -> InputError:
    """The error for a missing column, with the option that would name it."""
    paths = islice(leaves(table.rows.select(table.header).schema), _PATHS_SHOWN)
    start = f"{table.name} has no {looked_for or name} column; its first line has: "
    start += ", ".join(path[:40] for path in paths)
    prefix, header = (ITEMS, "--items-header") if kind == "items" else ("", "--header")
    if table.mapping.name != PLAIN or not any(_NUMBER.match(cell) for cell in table.header):
        return InputError(f"{start}. Name it with --column {prefix}{name}=NAME.")
    return InputError(
        f"{start}. If it has no header, name its columns in their order, for instance: "
        f"{header} {','.join(likely_header(table, kind))}"
    )


def leaves(schema: pl.Schema, parent: str = "") -> Iterator[str]:
    """The paths of a table's values, the nested ones too."""
    for name, kind in schema.items():
        inner = kind.inner if isinstance(kind, pl.List) else kind
        if isinstance(inner, pl.Struct):
            yield from leaves(pl.Schema(inner.to_schema()), f"{parent}{name}.")
        else:
            yield parent + name
