"""Commands that read and write users' files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from intently.cli import options
from intently.contract.errors import InputError


def import_files(
    events: options.Events = None,
    items: options.Items = None,
    home: options.Home = None,
    column: options.Columns = None,
    append: options.Append = False,
    force: options.Force = False,
) -> None:
    """Add an event log, an item file or both to the home. Events it has are not added again."""
    from intently.contract.settings import Settings
    from intently.files.events import read_events
    from intently.files.items import read_items
    from intently.home.importing import import_tables
    from intently.home.layout import Home

    if not events and not items:
        raise InputError("Give an event log, --items FILE, or both.")
    archive, columns = (
        Home(Settings.load(home=home).home).archive,
        options.pairs("--column", column),
    )
    log = read_events(events, columns) if events else None
    feed = read_items(items, columns) if items else None
    new = import_tables(archive, log, feed, append=append, force=force)
    if log:
        print(log.summary(f", {new:,} of them new"))
    if feed:
        print(feed.summary())


def recommend(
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
    home: options.Home = None,
    column: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Write a list for each user to a file. Needs no Redis."""
    from intently.contract.bundle import Bundle
    from intently.contract.errors import validated
    from intently.contract.settings import Settings
    from intently.contract.wire import TextOptions
    from intently.engine.engine import Ask, Engine
    from intently.files.events import read_events
    from intently.files.lists import check_output, read_users, write_lists
    from intently.home.layout import Home
    from intently.jobs.batch import lists_for

    settings = Settings.load(home=home, device=device)
    given = {"k": k, "exclude": exclude or [], "exclude_seen": exclude_seen or []}
    ask = Ask.of(validated(TextOptions, given))
    check_output(out)
    place = Home(settings.home)
    engine = Engine(Bundle.read(place.models.live()), settings.device)
    if events:
        table = read_events(events, options.pairs("--column", column))
        print(table.summary())
        log = table.rows
    else:
        with place.archive.reading() as view:
            log = view.scan().collect()
    lists = lists_for(engine, log, read_users(users) if users else None, ask)
    marked = write_lists(lists, out)
    print(f"Wrote lists for {lists['user_id'].n_unique():,} users to {out}.")
    if marked:
        print(
            f"{marked:,} cells got a leading ' so that spreadsheets do not run them as formulas. "
            "Write .parquet for the exact ids."
        )
