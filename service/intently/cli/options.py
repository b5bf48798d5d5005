"""Options that several commands take. Those left out come from the settings."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from intently.errors import InputError
from intently.ingest.layout import DateOrder, Layout

Home = Annotated[
    Path | None, Option(help="The folder for events and models. [default: ./.intently]")
]
Events = Annotated[
    list[Path] | None,
    Argument(help="Event logs: CSV, JSON, Parquet, a workbook or a zip; - for standard input."),
]
Mappings = Annotated[
    list[str] | None,
    Option("--layout", metavar="NAME", help="A known layout, a mapping's file, or plain."),
]
Items = Annotated[Path | None, Option(help="The whole catalogue, one row an item.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="Read a field from a column, or a dotted path."),
]
Header = Annotated[
    str | None,
    Option(
        metavar="A,B", help="The columns of a log with no header; item_id... for a line a user."
    ),
]
ItemsHeader = Annotated[str | None, Option(metavar="A,B", help="The same for the item file.")]
Encoding = Annotated[str | None, Option(help="The files' encoding. [default: utf-8]")]
Dates = Annotated[DateOrder | None, Option(help="How to read dates such as 01/02/2024.")]
Null = Annotated[str | None, Option(metavar="TEXT", help="A cell that means no value, such as NA.")]
ContextColumns = Annotated[
    str | None,
    Option("--context", metavar="A,B", help="Columns that describe a visit, such as country."),
]
NullUsers = Annotated[
    list[str] | None, Option("--null-user", metavar="ID", help="A user id that stands for nobody.")
]
SplitItems = Annotated[
    str | None, Option(metavar="MARK", help="What separates several item ids in one cell.")
]
SkipFees = Annotated[bool, Option("--skip-fees", help="Leave out postage and other fees.")]
Append = Annotated[
    bool, Option("--append", help="Import even if the files look like another dataset.")
]
Force = Annotated[
    bool, Option("--force", help="Accept an item file that lacks most of the last one's items.")
]
Port = Annotated[int | None, Option(help="The port to listen on. [default: 8000]")]
Redis = Annotated[
    str | None, Option(metavar="URL", help="A Redis server, or any node of a cluster.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(help="Where the model runs. [default: auto]")
]
Config = Annotated[Path | None, Option(help="Training settings, as a TOML file.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A training setting, such as fit.epochs=8."),
]
Seed = Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")]
Start = Annotated[
    Path | None, Option("--from", help="Fine-tune what `intently pretrain` wrote to this folder.")
]


def layout(context: Context) -> Layout:
    """Collect a command's options for reading files."""
    names = "header", "items_header", "encoding", "dates", "null", "split_items"
    given = {name: context.params.get(name) for name in names}
    columns = context.params.get("context_columns") or ""
    of_context = tuple(filter(None, map(str.strip, columns.split(","))))
    return Layout(
        pairs("--column", context.params["column"]),
        context=of_context,
        mappings=context.params.get("mappings") or (),
        null_users=context.params.get("null_users") or (),
        skip_fees=context.params.get("skip_fees", False),
        **given,
    )


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    """Read a repeated NAME=VALUE option."""
    if wrong := [text for text in given or () if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {wrong[0]}.")
    return dict(text.split("=", 1) for text in given or ())
