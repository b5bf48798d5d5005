"""Adding users' files to the archive, with guards against the wrong file."""

import polars as pl

from intently.contract.errors import InputError
from intently.files.tables import Table
from intently.home.archive import Archive, View

_ENOUGH_TO_TELL = 10
"""With fewer items than this on either side, no overlap proves nothing."""
_LEAST_OVERLAP = 0.1


def import_tables(
    archive: Archive,
    events: Table | None,
    items: Table | None,
    *,
    append: bool = False,
    force: bool = False,
) -> int:
    """Add both files or neither. Returns the number of events that were new."""
    with archive.changing() as change:
        for table in events, items:
            if table and not append:
                _refuse_another_dataset(change, table)
        if items:
            if not force:
                _refuse_shrunken_feed(change, items)
            change.set_feed(items.rows)
        return change.add_events(events.rows, events.path.name) if events else 0


def _refuse_another_dataset(view: View, table: Table) -> None:
    held = view.scan().select(pl.col("item_id").unique()).collect().to_series()
    if (feed := view.feed()) is not None:
        held = pl.concat([held, feed["item_id"]]).unique()
    own = table.rows["item_id"].drop_nulls().unique()
    shared, most = own.is_in(held.implode()).sum(), min(len(own), held.count())
    if most >= _ENOUGH_TO_TELL and shared < _LEAST_OVERLAP * most:
        raise InputError(
            f"Only {shared:,} of the {len(own):,} items in {table.path} are known in "
            f"{view.folder.parent}, so it looks like another dataset. Give it a home of its own "
            "with --home, or add it anyway with --append."
        )


def _refuse_shrunken_feed(view: View, items: Table) -> None:
    if (former := view.feed()) is None:
        return
    lost = former.join(items.rows, on="item_id", how="anti").height
    if 2 * lost > former.height:
        raise InputError(
            f"{items.path} lacks {lost:,} of the {former.height:,} items of the last item file, "
            "and they would no longer be recommended. An item file is the whole catalogue; "
            "if this one is, add --force."
        )
