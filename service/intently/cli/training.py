"""Commands that need the `train` extra."""

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from intently.cli import options
from intently.cli.data import import_files
from intently.contract.errors import InputError


def train(
    events: options.Events = None,
    items: options.Items = None,
    preset: Annotated[str, Option(help="A named set of training settings.")] = "default",
    config: Annotated[Path | None, Option(help="Training settings, as a TOML file.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A training setting, such as fit.epochs=8."),
    ] = None,
    seed: Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")] = None,
    device: options.Device = None,
    home: options.Home = None,
    column: options.Columns = None,
    append: options.Append = False,
    force: options.Force = False,
) -> None:
    """Import any files given, train on everything in the home, and publish the model."""
    from intently.contract.settings import Settings
    from intently_training.presets import Choices

    _need_extra()
    settings = Settings.load(home=home, device=device)
    choices = Choices.of(preset, config, options.pairs("--set", overrides), seed)
    if events or items:
        import_files(events, items, home, column, append, force)

    from intently.home.layout import Home
    from intently_training.publish import train_and_publish

    train_and_publish(Home(settings.home), choices, settings.device)
    print(f"Next: intently serve{f' --home {shlex.quote(str(home))}' if home else ''}")


def demo(
    port: options.Port = None,
    home: Annotated[Path, Option(help="The demo's own home.")] = Path(".intently-demo"),
) -> None:
    """Generate a shop, train on it and serve it."""
    from intently.api import server
    from intently.contract.settings import Settings

    _need_extra()
    settings = Settings.load(home=home, port=port).model_copy(update={"redis": None})
    server.check_can_serve(settings)

    from intently_training.demo import prepare_demo

    suggest = prepare_demo(home, settings.device)
    server.serve(settings, lambda url: print(suggest(url, settings.has_keys), flush=True))


def _need_extra() -> None:
    if not all(map(find_spec, ("torch", "onnx", "sklearn"))):
        raise InputError(
            "Training needs PyTorch, which the serving install leaves out. In intently's "
            'checkout, run: pip install ".[train]"'
        )
