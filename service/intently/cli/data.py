"""Commands that read and write users' files."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from intently.cli import options
from intently.errors import InputError, counted
from intently.ingest.layout import Layout


def import_files(
    context: Context,
    events: options.Events = None,
    items: options.Items = None,
    home: options.Home = None,
    column: options.Columns = None,
    header: options.Header = None,
    items_header: options.ItemsHeader = None,
    encoding: options.Encoding = None,
    dates: options.Dates = None,
    null: options.Null = None,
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
    events: Path | None,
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
        print("This was a dry run: nothing was written.")


def recommend(
    context: Context,
    out: Annotated[Path, Option("-o", "--out", help="The file to write: .csv or .parquet.")],
    events: Annotated[
        Path | None, Argument(help="Take histories from this log, not from the home.")
    ] = None,
    users: Annotated[
        Path | None, Option(help="Only these users: a user_id column, or one id a line.")
    ] = None,
    k: Annotated[int, Option("-k", "--k", help="Items in each list.")] = 10,
    exclude: Annotated[list[str] | None, Option(help="An item to leave out; repeatable.")] = None,
    exclude_seen: Annotated[
        list[str] | None,
        Option(help="true, false, or an event type; repeatable. [default: true]"),
    ] = None,
    conditions: Annotated[
        str | None, Option("--filter", metavar="JSON", help='Such as {"price": {"lte": 50}}.')
    ] = None,
    boost: Annotated[
        list[str] | None,
        Option(metavar="JSON", help='Such as {"filter": {...}, "factor": 1.5}; repeatable.'),
    ] = None,
    max_per: Annotated[str | None, Option(metavar="JSON", help='Such as {"brand": 2}.')] = None,
    fields: Annotated[
        list[str] | None, Option(help="An item field to add as a column; repeatable.")
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Only part I, from 0, of N parts of the users.")
    ] = None,
    home: options.Home = None,
    column: options.Columns = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    dates: options.Dates = None,
    null: options.Null = None,
    device: options.Device = None,
) -> None:
    """Write a list for each user to a file. Needs no Redis."""
    from intently.batch import engine_of, in_shard, lists_for
    from intently.config.settings import Settings
    from intently.domain.log import by_person, distinct
    from intently.errors import validated
    from intently.home.layout import Home
    from intently.ingest.events import read_events
    from intently.ingest.users import read_users
    from intently.schemas.lists import TextOptions
    from intently.util.tables import check_output, write_table

    settings = Settings.load(home=home, device=device)
    given = {"k": k, "exclude": exclude, "exclude_seen": exclude_seen, "filter": conditions}
    given |= {"boost": boost, "max_per": max_per, "fields": fields}
    list_options = validated(TextOptions, {name: v for name, v in given.items() if v is not None})
    check_output(out, events, users)
    part = _part(shard) if shard else None
    place = Home(settings.home)
    place.models.live()  # Says so now if there is no model.
    if table := read_events(events, options.layout(context)) if events else None:
        print(table.summary())
    with place.archive.reading() as view:
        log = by_person(distinct(view.surviving(table.rows))) if table else view.events()
        items = view.items()
    engine = engine_of(place, items, settings.device)
    wanted = read_users(users) if users else None
    if part:
        wanted = in_shard(log["user_id"].unique() if wanted is None else wanted, *part)
    lists = lists_for(engine, log, wanted, list_options)
    remark = write_table(lists, out)
    print(f"Wrote lists for {counted(lists['user_id'].n_unique(), 'user')} to {out}.{remark}")


def _part(shard: str) -> tuple[int, int]:
    number, _, shards = shard.partition("/")
    if not (number.isdecimal() and shards.isdecimal() and int(number) < int(shards)):
        raise InputError(f"--shard takes I/N with I below N, such as 0/4, not {shard}.")
    return int(number), int(shards)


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
