"""The command that writes lists to a file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from intently.cli import options
from intently.errors import InputError, counted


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
    only_seen: Annotated[
        list[str] | None,
        Option(help="List only the user's items: true, or an event type; repeatable."),
    ] = None,
    diversity: Annotated[
        float | None, Option(help="From 0 to 1: trades score for variety. [default: 0]")
    ] = None,
    route: Annotated[
        Literal["recommendations", "together", "popular"] | None,
        Option(help="The kind of list; together is for each user's newest order."),
    ] = None,
    event_type: Annotated[
        str | None, Option("--type", help="For popular: count only events of this type.")
    ] = None,
    days: Annotated[float | None, Option(help="For popular: count only so many days.")] = None,
    reasons: Annotated[bool, Option("--reasons", help="Add why each item is listed.")] = False,
    active_days: Annotated[
        float | None, Option(help="Only users who showed interest in the log's last so many days.")
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Only part I, from 0, of N parts of the users.")
    ] = None,
    home: options.Home = None,
    mappings: options.Mappings = None,
    column: options.Columns = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    dates: options.Dates = None,
    null: options.Null = None,
    null_users: options.NullUsers = None,
    split_items: options.SplitItems = None,
    context_columns: Annotated[
        str | None,
        Option(
            "--context",
            metavar="A,B|JSON",
            help='The log\'s context columns; or one context for all, as {"country": "DE"}.',
        ),
    ] = None,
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
    from intently.schemas.lists import BatchText
    from intently.util.tables import check_output, write_table

    settings = Settings.load(home=home, device=device)
    given: dict[str, Any] = {"k": k, "exclude": exclude, "exclude_seen": exclude_seen}
    given |= {"filter": conditions, "boost": boost, "max_per": max_per, "fields": fields}
    given |= {"only_seen": only_seen, "diversity": diversity, "route": route, "type": event_type}
    given |= {"days": days, "reasons": reasons, "active_days": active_days}
    if context_columns and (not events or context_columns.lstrip().startswith("{")):
        given["context"], context.params["context_columns"] = context_columns, None
    list_options = validated(BatchText, {name: v for name, v in given.items() if v is not None})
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
