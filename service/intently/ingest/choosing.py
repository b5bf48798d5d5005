"""Choosing a file's mapping: a known layout or its usual column names, under the user's options."""

import re
import shlex
from collections.abc import Sequence
from itertools import islice
from typing import Final

import polars as pl

from intently.domain.events import RETURN
from intently.domain.items import PROSE_FIELDS
from intently.errors import InputError
from intently.ingest import cells
from intently.ingest.headers import likely_header
from intently.ingest.layout import (
    CONTEXT,
    ITEM_NAMES,
    ITEMS,
    LOGGED_NAMES,
    NOT,
    RETURNED,
    USUAL_NAMES,
    Kind,
    Layout,
)
from intently.ingest.mapping import PLAIN, Mapping, Source, known_layouts, plain, sources_of
from intently.ingest.records import Records, leaves
from intently.ingest.tables import Table

_NUMBER: Final = re.compile(r"\d")
_PATHS_SHOWN: Final = 30
_OF_REVIEWS: Final = "text", "body", "review", "review_text", "review_body", "verified_purchase"
"""Beside one of these columns, a title is that of a review."""
_MAY_SHARE: Final = frozenset({"order_id", "quantity", "price", "list_id", "context"})
"""A column of such a name may be chosen for another field, as by `--column value=price`."""

Names = dict[str, tuple[str, ...]]
Paths = dict[str, str]
Fields = dict[str, list[Source]]


def choose_mapping(table: Table, layout: Layout, kind: Kind) -> None:
    """Set the table's mapping, and which of its fields are settled."""
    chosen = layout.chosen(kind)
    if kind == "items" and (shared := layout.columns.get("item_id")) in table.header:
        chosen.setdefault("item_id", shared or "")  # The id is in the column that the log has.
    records = Records(table.rows.head(1_000))
    given = {name: _sources(path, name) for name, path in chosen.items()}
    for name, sources in given.items():
        if absent := [path for one in sources for path in one.paths if not records.find(path)]:
            raise missing(table, name, kind, absent[0])
    if mapping := layout.mapping_for(table.header, kind):
        table.notes.append(f"The layout is {mapping.name}.")
    else:
        _refuse_item_file(table, layout, kind)
        mapping = Mapping(keep_others=True)
    taken = _present(table, mapping, records, chosen) | chosen
    guessed = _guessed(table, taken, kind) if mapping.keep_others else Mapping()
    if kind == "items":
        events, items = {}, mapping.items | guessed.items | given
    else:
        events = _adjusted(mapping.events | guessed.events | given, layout)
        items = guessed.items | mapping.items | _describing(layout, records)
    nulls = [*mapping.null, *filter(None, [layout.null])]
    table.mapping = mapping.model_copy(update={"events": events, "items": items, "null": nulls})
    table.settled = set(taken)


def _present(table: Table, mapping: Mapping, records: Records, chosen: Paths) -> Paths:
    """The first path of each field that the file has, or that the mapping says it lacks. In a
    user's mapping, any other field is noted, as it may be misspelt."""
    present = {}
    for name, sources in (mapping.events or mapping.items).items():
        paths = [one.path for one in sources if all(map(records.find, one.paths))]
        if paths or not sources:
            present[name] = next(iter(paths), "")
        elif mapping.name not in known_layouts() and name not in chosen:
            table.notes.append(f"There is no {name}, as the file lacks {sources[0].paths[0]}.")
    return present


def _adjusted(events: Fields, layout: Layout) -> Fields:
    """A log's fields, under the options that change how one is read."""
    if mark := layout.split_items:
        ids = events.get("item_id", [])
        events["item_id"] = [one.model_copy(update={"split": mark}) for one in ids]
    if flags := events.get(RETURNED):
        returns = (Source(text=RETURN, when={one.path: cells.YES}) for one in flags)
        events |= {"type": [*returns, *events.get("type", [])], RETURNED: []}
    return events


def _describing(layout: Layout, records: Records) -> Fields:
    """The chosen columns that describe a log's items. Others are meant for an item file."""
    return {
        name: _sources(path, name)
        for name, path in layout.chosen("items").items()
        if name not in ITEM_NAMES.keys() - PROSE_FIELDS and (not path or records.find(path))
    }


def _sources(given: str, name: str) -> list[Source]:
    """The sources for a `--column`. An item is available only if all of several columns say so."""
    if name != "available" or not given:
        return [Source(**source) for source in sources_of(given)] if given else []
    paths = [path for path in given.split(",") if not path.startswith(NOT)]
    vetoes = [path.removeprefix(NOT) for path in given.split(",") if path.startswith(NOT)]
    sources = [Source(text="false", when={path: cells.YES}) for path in vetoes]
    if paths[1:]:  # Where a cell is blank, the single columns follow.
        sources.append(Source(text="|".join(f"{{{path}}}" for path in paths)))
    return sources + [Source(path=path) for path in paths]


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
            likely = _likeliest(table.rows.select(columns), name)
            raise InputError(
                f"In {table.name}, {' and '.join(columns)} could each be the {name}. "
                f"Say which, as in {option(prefix + name, likely)}"
            )
        if columns and plain(columns[0]) not in taken:
            found[name] = columns[0]
            if columns != [name]:
                table.notes.append(f"Column {columns[0]} is the {name}.")
    return found


def _likeliest(rivals: pl.DataFrame, field: str) -> str:
    if field == "timestamp":
        likely = cells.finest_times(rivals)
    elif field == "type":
        likely = [column.name for column in rivals if cells.has_event_types(column)]
    else:
        likely = [name for name in rivals.columns if plain(name).endswith(("id", "sku", "code"))]
    return (likely or rivals.columns)[0]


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
    is_headline = plain(found.get("title", "")) == "title" and _named(table, _OF_REVIEWS)
    if "title" not in found or is_headline or taken.get("item_id") not in table.header:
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
