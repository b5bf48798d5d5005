"""Commands that list a home's models and imports, choose among them, and back them up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from intently.cli import options

if TYPE_CHECKING:
    from intently.home.layout import Home

models = Typer(help="List the models, promote one, or roll back.", no_args_is_help=True)
imports = Typer(help="List the imports, or take one back.", no_args_is_help=True)


@models.command("list")
def list_models(home: options.Home = None) -> None:
    """Show the models that are kept, the newest first, and what the gate said of each."""
    from intently.bundle.manifest import read_manifest

    registry = _home(home).models
    if not (described := registry.described()).models:
        read_manifest(registry.live())  # Raises the reason why there is no model.
    for model in described.models:
        state = "live" if model.live else "kept" if model.passed else "held back"
        print(f"{model.version}  {state:<9}  {model.preset:<7}  {model.reason}")
    if not described.automatic:
        print("Since the rollback, new models wait for `intently models promote VERSION`.")


@models.command()
def promote(
    version: Annotated[str, Argument(help="From `intently models list`.")],
    home: options.Home = None,
) -> None:
    """Make a model live, whatever the gate said of it."""
    _home(home).models.promote(version)
    print(f"Model {version} is live.")


@models.command()
def rollback(home: options.Home = None) -> None:
    """Go back to the model before the live one, and promote none until someone does."""
    (registry := _home(home).models).roll_back()
    print(f"Model {registry.live().name} is live. New models now wait for `models promote`.")


@imports.command("list")
def list_imports(home: options.Home = None) -> None:
    """Show what each import added."""
    manifest = _home(home).archive.contents()
    for entry in manifest.imports:
        events, items = (
            sum(segment.rows for segment in segments if segment.imported == entry.number)
            for segments in (manifest.segments, manifest.feeds + manifest.logged)
        )
        added = "undone" if entry.undone else f"{events:,} events, {items:,} item changes"
        print(
            f"{entry.number:>3}  {entry.time:%Y-%m-%d %H:%M} UTC  {', '.join(entry.files)}: {added}"
        )


@imports.command()
def undo(
    number: Annotated[int, Argument(help="From `intently imports list`.")],
    home: options.Home = None,
) -> None:
    """Take back what an import added. Posted events and item changes stay."""
    from intently.home.importing import take_back

    take_back(_home(home).archive, number)
    print(f"Import {number} is undone. Run `intently train` for a model that never saw it.")


def backup(
    out: Annotated[Path, Option("-o", "--out", help="A new folder for the copy.")],
    home: options.Home = None,
) -> None:
    """Copy the archive and the models, even while they are in use. The copy is a home."""
    from intently.home.backup import copy_home

    copy = copy_home(_home(home), out)
    events = sum(segment.rows for segment in copy.archive.contents().segments)
    print(f"Copied to {out}. Events: {events:,}. Models: {len(copy.models.manifests())}.")


def _home(path: Path | None) -> Home:
    from intently.config.settings import Settings
    from intently.home.layout import Home

    return Home(Settings.load(home=path).home)
