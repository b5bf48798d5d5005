"""Adding users' files to the archive, with guards against the wrong file, and taking one back."""

from collections import Counter
from typing import NamedTuple

import polars as pl

from intently.domain.items import Change, Items, last_feed
from intently.errors import InputError
from intently.home.archive import Archive
from intently.home.manifest import Import
from intently.home.view import View
from intently.ingest.events import rated_types
from intently.ingest.items import feed_of
from intently.ingest.tables import Table

_ENOUGH_TO_TELL = 10
"""With fewer items than this on either side, no overlap proves nothing."""
_LEAST_OVERLAP = 0.1


class Imported(NamedTuple):
    events: int
    """Those that were new."""
    items: Counter[str]
    """Changes, by verb."""


def import_tables(
    archive: Archive,
    events: Table | None,
    items: Table | None,
    *,
    append: bool = False,
    force: bool = False,
) -> Imported:
    """Add both files or neither."""
    tables = [table for table in (events, items) if table]
    with archive.editing() as edit:
        contents, changes = edit.contents, list[Change]()
        former = last_feed(change for _, change in edit.changes(contents.feeds))
        if not append:
            _refuse_another_dataset(edit, former, tables)
        number = 1 + max((each.number for each in contents.imports), default=0)
        if items:
            changes = edit.add_feed(former, feed_of(items.rows), number)
        verbs = Counter(change.verb for change in changes)
        if items and not force and 2 * verbs["retire"] > len(former.listed):
            raise InputError(
                f"{items.path} lacks {verbs['retire']:,} of the {len(former.listed):,} items of "
                "the last item file, and they would no longer be recommended. An item file is the "
                "whole catalogue; if this one is, add --force."
            )
        new = edit.add_events(events.rows, number).height if events else 0
        edit.remember_event_types(rated_types(events) if events else ())
        if items:
            _compare_with_log(items, _logged_items(edit), append or bool(former.listed))
        if new or changes:
            contents.imports.append(Import(number=number, files=[t.path.name for t in tables]))
        return Imported(new, Counter[str](verbs))


def take_back(archive: Archive, number: int) -> None:
    """Remove what an import added. Posted events and changes stay."""
    archive.contents()  # Says so if there is no archive, rather than make one.
    with archive.editing() as edit:
        contents = edit.contents
        entry = next((e for e in contents.imports if e.number == number and not e.undone), None)
        if entry is None:
            raise InputError(f"There is no import {number} to undo. See `intently imports list`.")
        if any(feed.imported == number for feed in contents.feeds[:-1]):
            raise InputError(
                f"A later item file builds on that of import {number}. Undo import "
                f"{contents.feeds[-1].imported} first."
            )
        entry.undone = True
        contents.end += 1  # So that Redis counts as behind.
        own = [segment for segment in contents.segments if segment.imported == number]
        contents.withdrawn += [each.model_copy(update={"end": contents.end}) for each in own]
        contents.segments = [each for each in contents.segments if each.imported != number]
        undone = edit.changes([feed for feed in contents.feeds if feed.imported == number])
        fields = {name for _, change in undone for name in change.fields}
        contents.former_fields = sorted({*contents.former_fields, *fields})
        contents.feeds = [each for each in contents.feeds if each.imported != number]


def _logged_items(view: View) -> pl.Series:
    return view.scan().select(pl.col("item_id").drop_nulls().unique()).collect().to_series()


def _refuse_another_dataset(view: View, feed: Items, tables: list[Table]) -> None:
    held = pl.concat([_logged_items(view), pl.Series(list(feed.listed), dtype=pl.String)]).unique()
    for table in tables if len(held) else ():
        _check_overlap(table, held, "this home", "Give it a home of its own with --home")


def _compare_with_log(items: Table, logged: pl.Series, is_trusted: bool) -> None:
    """A feed that follows another may rightly have moved on from the log's items."""
    if not is_trusted:
        _check_overlap(items, logged, "the log", "Check how the two write their ids")
    if len(unlisted := logged.filter(~logged.is_in(items.rows["item_id"].implode()))):
        items.notes.append(
            f"It lacks {len(unlisted):,} of the {len(logged):,} items that events name, such as "
            f"{unlisted.min()!s}. Those are recommended only if they are put."
        )


def _check_overlap(table: Table, held: pl.Series, where: str, remedy: str) -> None:
    own = table.rows["item_id"].drop_nulls().unique()
    shared, most = own.is_in(held.implode()).sum(), min(len(own), len(held))
    if most >= _ENOUGH_TO_TELL and shared < _LEAST_OVERLAP * most:
        raise InputError(
            f"{table.path} shares {shared:,} of its {len(own):,} items with {where}, so it looks "
            f"like another dataset: it has ids such as {own.min()!s}, not such as {held.min()!s}. "
            f"{remedy}, or add it anyway with --append."
        )
