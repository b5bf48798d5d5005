"""Options that several commands take. Those left out come from the settings."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from intently.contract.errors import InputError

Home = Annotated[
    Path | None, Option(help="The folder for events and models. [default: ./.intently]")
]
Events = Annotated[Path | None, Argument(help="An event log: CSV, gzipped CSV or Parquet.")]
Items = Annotated[Path | None, Option(help="The whole catalogue, one row an item.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="Read a field from a column of another name."),
]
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


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    """Read a repeated NAME=VALUE option."""
    if wrong := [text for text in given or () if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {wrong[0]}.")
    return dict(text.split("=", 1) for text in given or ())
