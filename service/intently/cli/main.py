"""The `intently` command."""

import io
import sys
from typing import Annotated

import typer

from intently.cli import data, doctor, job, lists, managing, serving, training
from intently.errors import IntentlyError
from intently.version import __version__

app = typer.Typer(
    help="Next-item recommendations from an event log. Start with `intently demo`, or with "
    "`intently train events.csv --items items.csv && intently serve`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, keys among them.
    rich_markup_mode=None,
)
app.command()(training.demo)
app.command("import")(data.import_files)
app.command()(training.train)
app.command()(serving.serve)
app.command()(lists.recommend)
app.command()(training.evaluate)
app.command()(training.pretrain)
app.command()(serving.worker)
app.add_typer(managing.models, name="models")
app.add_typer(managing.imports, name="imports")
app.command()(data.export)
app.command()(managing.backup)
app.command()(doctor.doctor)
app.command(hidden=True)(job.job)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A report must print in an ASCII locale too.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except IntentlyError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free disk space.")
