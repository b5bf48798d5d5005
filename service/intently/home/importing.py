"""Importing event and item files into the archive, with guards against a wrong file, and undo."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from intently.config.event_types import NO_IMPORT
from intently.domain.events import use_event_types
from intently.domain.items import Change, Items, last_feed
from intently.domain.ratings import with_rating_threshold
from intently.errors import InputError, counted
from intently.home.archive import Archive
from intently.home.manifest import Import
from intently.home.reimports import read_before
from intently.home.view import View
from intently.ingest.items import feed_of
from intently.ingest.ratings import rated_types
from intently.ingest.tables import Table

_LEAST_ITEMS = 10
"""With fewer items than this on either side, a lack of overlap proves nothing. A round value."""
_LEAST_OVERLAP = 0.1
"""A file that shares less of the smaller set of items looks like another dataset. A round value."""


class Imported(NamedTuple):
    """What an import added."""

    events: int
    """How many events were new."""
    items: Counter[str]
    """How many item changes there were of each verb, such as `put` or `retire`."""


def import_tables(
    archive: Archive,
    events: Table | None,
    items: Table | None,
    *,
    append: bool = False,
    force: bool = False,
) -> Imported:
    """Import an event file and an item file atomically: both or neither."""
    tables = [table for table in (events, items) if table]
    with archive.editing() as edit:
        manifest, changes = edit.contents, list[Change]()
        previous = last_feed(change for _, change in edit.changes(manifest.feeds))
        if not append:
            _refuse_another_dataset(edit, previous, tables)
        number = 1 + max((entry.number for entry in manifest.imports), default=0)
        if items:
            changes = edit.add_feed(previous, feed_of(items.rows), number)
        verbs = Counter(change.verb for change in changes)
        if items and not force and 2 * verbs["retire"] > len(previous.listed):
            raise InputError(
                f"{items.name} lacks {verbs['retire']:,} of the {len(previous.listed):,} items of "
                "the last item file, and they would no longer be recommended. An item file is the "
                "whole catalogue; if this one is, add --force."
            )
        new = edit.add_events(_unknown(edit, events), number).height if events else 0
        rated = rated_types(events) if events else ()
        use_event_types(manifest.event_types.with_rated(rated, number if new else NO_IMPORT))
        edit.remember_event_types()
        if items:
            _compare_with_log(items, _logged_items(edit), append or bool(previous.listed))
        described = 0
        if events and events.items.height and not manifest.feeds:
            described = edit.add_logged(feed_of(events.items), number)
            events.notes.append(f"It has the titles of {counted(events.items.height, 'item')}.")
        if new or changes or described:
            manifest.imports.append(
                Import(number=number, files=[Path(t.name).name for t in tables])
            )
        return Imported(new, Counter[str](verbs))


def take_back(archive: Archive, number: int) -> None:
    """Undo an import: remove what it added, and judge the remaining ratings again. Posted events
    and item changes stay."""
    archive.contents()  # Raises if there is no archive, rather than make one.
    with archive.editing() as edit:
        manifest = edit.contents
        entry = next((e for e in manifest.imports if e.number == number and not e.undone), None)
        if entry is None:
            raise InputError(f"There is no import {number} to undo. See `intently imports list`.")
        if any(feed.imported == number for feed in manifest.feeds[:-1]):
            raise InputError(
                f"A later item file builds on that of import {number}. Undo import "
                f"{manifest.feeds[-1].imported} first."
            )
        entry.undone = True
        manifest.end += 1  # Puts Redis's watermark behind, which triggers a backfill.
        segments = [segment for segment in manifest.segments if segment.imported == number]
        manifest.withdrawn += [part.model_copy(update={"end": manifest.end}) for part in segments]
        manifest.segments = [part for part in manifest.segments if part.imported != number]
        undone = edit.changes([part for part in manifest.item_files if part.imported == number])
        fields = {name for _, change in undone for name in change.fields}
        manifest.former_fields = sorted({*manifest.former_fields, *fields})
        manifest.feeds = [feed for feed in manifest.feeds if feed.imported != number]
        manifest.logged = [part for part in manifest.logged if part.imported != number]
        remaining = manifest.event_types.without_import(number)
        manifest.event_types = with_rating_threshold(remaining, edit.scan())


def _unknown(view: View, events: Table) -> pl.DataFrame:
    """A file's rows without those that the archive has in a plainer form."""
    if not len(known := read_before(view, events.rows)):
        return events.rows
    events.notes.append(
        f"The home has {len(known):,} of these rows from before, perhaps without their orders or "
        "types. To read them anew, undo their import (`intently imports list`) first."
    )
    return events.rows.remove(pl.col("arrival").is_in(known.implode()))


def _logged_items(view: View) -> pl.Series:
    return view.scan().select(pl.col("item_id").drop_nulls().unique()).collect().to_series()


def _refuse_another_dataset(view: View, feed: Items, tables: list[Table]) -> None:
    known_ids = pl.concat(
        [_logged_items(view), pl.Series(list(feed.listed), dtype=pl.String)]
    ).unique()
    for table in tables if len(known_ids) else ():
        _check_overlap(table, known_ids, "this home", "Give it a home of its own with --home")


def _compare_with_log(items: Table, logged: pl.Series, is_trusted: bool) -> None:
    """Check an item file's ids against the events', and note the items that it lacks. The overlap
    test is skipped if `is_trusted`: a later item file may rightly have moved on from the log."""
    if not is_trusted:
        _check_overlap(items, logged, "the log", "Check how the two write their ids")
    if len(unlisted := logged.filter(~logged.is_in(items.rows["item_id"].implode()))):
        items.notes.append(
            f"It lacks {len(unlisted):,} of the {len(logged):,} items that events name, such as "
            f"{unlisted.min()!s}. Those are recommended only if they are put."
        )


def _check_overlap(table: Table, known_ids: pl.Series, where: str, remedy: str) -> None:
    file_ids = table.rows["item_id"].drop_nulls().unique()
    shared, smaller = file_ids.is_in(known_ids.implode()).sum(), min(len(file_ids), len(known_ids))
    if smaller >= _LEAST_ITEMS and shared < _LEAST_OVERLAP * smaller:
        raise InputError(
            f"{table.name} shares {shared:,} of its {len(file_ids):,} items with {where}, so it "
            f"looks like another dataset: it has ids such as {file_ids.min()!s}, not such as "
            f"{known_ids.min()!s}. {remedy}, or add it anyway with --append."
        )
