"""Commands that import and export users' files."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from intently.cli import options
from intently.errors import InputError
from intently.ingest.layout import Layout


def import_files(
    context: Context,
    events: options.Events = None,
    items: options.Items = None,
    home: options.Home = None,
    mappings: options.Mappings = None,
    column: options.Columns = None,
    header: options.Header = None,
    items_header: options.ItemsHeader = None,
    encoding: options.Encoding = None,
    dates: options.Dates = None,
    null: options.Null = None,
    null_users: options.NullUsers = None,
    split_items: options.SplitItems = None,
    skip_fees: options.SkipFees = False,
    context_columns: options.ContextColumns = None,
    append: options.Append = False,
    force: options.Force = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the files are read, and write nothing.")
    ] = False,
) -> None:
    """Add an event log, an item file or both to the home. Events it has are not added again."""
    if not events and not items:
        raise InputError("Give an event log, --items FILE, or both.")
    add_files(events, items, home, options.layout(context), append, force, dry_run)


def add_files(
    events: list[Path] | None,
    items: Path | None,
    home: Path | None,
    layout: Layout,
    append: bool,
    force: bool,
    dry_run: bool = False,
) -> None:
    from intently.config.settings import Settings
    from intently.home.importing import import_tables
    from intently.home.layout import Home
    from intently.ingest.events import described, read_events
    from intently.ingest.items import read_items
    from intently.ingest.preview import preview

    archive = Home(Settings.load(home=home).home).archive
    log = read_events(events, layout) if events else None
    feed = read_items(items, layout) if items else None
    with archive.rehearsing() if dry_run else nullcontext(archive) as target:
        new = import_tables(target, log, feed, append=append, force=force)
    if log:
        if new.events < log.rows.height:
            log.notes.append("The others repeat a row, are in the home, or were erased from it.")
        log.notes += described(log.rows)
        print(log.summary(f", {new.events:,} of them new"))
    if feed:
        changed = "{put:,} new, {patch:,} changed, {retire:,} gone".format_map(new.items)
        print(feed.summary(f"; {changed}"))
    if dry_run:
        for table in filter(None, (log, feed)):
            print(preview(table))
        print("This was a dry run: nothing was written.")


def export(
    out: Annotated[Path, Option("-o", "--out", help="The events' file: .csv or .parquet.")],
    user: Annotated[
        str | None, Option(metavar="ID", help="Only what is held on this user.")
    ] = None,
    home: options.Home = None,
) -> None:
    """Write the archive's events, and its items beside them, as files that import again."""
    from intently.config.settings import Settings
    from intently.home.exporting import exported_events, exported_items
    from intently.home.layout import Home
    from intently.ingest.items import write_items
    from intently.util.tables import check_output, write_table

    check_output(out)
    with Home(Settings.load(home=home).home).archive.reading() as view:
        events, items = exported_events(view, user), exported_items(view) if user is None else []
    print(f"Wrote {events.height:,} events to {out}.{write_table(events, out)}")
    if items:
        write_items(items, path := out.with_name(f"{out.stem}-items.jsonl"))
        print(f"Wrote {len(items):,} items to {path}.")
