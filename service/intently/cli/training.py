"""Commands that need the `train` extra."""

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option

from intently.cli import options
from intently.cli.data import add_files
from intently.errors import InputError

_NOT_LIVE = 3
"""The exit code of a training whose model did not go live."""
_PRESETS = "default, sasrec, dssrec, iclrec, unisrec, sesrec or difsr"


def train(
    context: Context,
    events: options.Events = None,
    items: options.Items = None,
    preset: Annotated[str | None, Option(help=f"The model: {_PRESETS}.")] = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    start: options.Start = None,
    device: options.Device = None,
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
    fresh: Annotated[bool, Option("--fresh", help="Do not go on from the live model.")] = False,
) -> None:
    """Import any files given, train on the home, and make the model live unless it is worse."""
    from intently.config.settings import Settings
    from intently_training.trainer.choices import Choices

    need_extra()
    settings = Settings.load(home=home, device=device)
    choices = Choices.of(preset, config, options.pairs("--set", overrides), seed, start)
    is_leader = os.environ.get("RANK", "0") == "0"  # Under torchrun, only one imports.
    if (events or items) and is_leader:
        add_files(events, items, home, options.layout(context), append, force)

    from intently.home.layout import Home
    from intently_training.publish import train_distributed

    if not (outcome := train_distributed(Home(settings.home), choices, settings.device, fresh)):
        return
    where = f" --home {shlex.quote(str(home))}" if home else ""
    if not outcome.promoted:
        print(f"To serve it anyway: intently models promote {outcome.model}{where}")
        raise Exit(_NOT_LIVE)
    print(f"Next: intently serve{where}")


def evaluate(
    context: Context,
    events: Annotated[list[Path], Argument(help="Event logs, as for `intently import`.")],
    items: options.Items = None,
    preset: Annotated[
        str | None, Option(metavar="A,B", help=f"Models to compare: {_PRESETS}.")
    ] = None,
    split: Annotated[
        Literal["leave-one-out", "temporal"] | None,
        Option(help="[default: temporal if the log has times]"),
    ] = None,
    event_type: Annotated[
        str | None, Option("--type", help="Score only events of this type, such as purchase.")
    ] = None,
    exclude_seen: Annotated[
        Literal["true", "false"], Option(help="Remove seen items, as lists do by default.")
    ] = "true",
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
    config: options.Config = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    start: options.Start = None,
    device: options.Device = None,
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
) -> None:
    """Compare models and baselines on a log's held-out events. Touches no home."""
    from intently.config.event_types import EventTypes
    from intently.config.settings import Settings
    from intently.domain.events import use_event_types
    from intently.domain.items import Change, Items
    from intently.domain.log import by_person, distinct
    from intently.domain.ratings import with_rating_threshold
    from intently.ingest.events import read_events
    from intently.ingest.items import feed_of, read_items
    from intently.ingest.ratings import described_ratings, rated_types
    from intently_training.trainer.choices import Choices

    need_extra()
    _refuse_team("evaluate")
    settings, layout = Settings.load(device=device), options.layout(context)
    chosen = config, options.pairs("--set", overrides), seed, start
    names = preset.replace(" ", "").split(",") if preset else [None]
    models = [Choices.of(name, *chosen) for name in names]
    log, feed = read_events(events, layout), read_items(items, layout) if items else None
    use_event_types(with_rating_threshold(EventTypes(), log.rows.lazy(), rated_types(log)))
    log.notes += described_ratings(log.rows)
    for table in filter(None, (log, feed)):
        print(table.summary(), file=sys.stderr)

    from intently_training.evaluation.benchmark import Benchmark
    from intently_training.pipeline import run_benchmark

    benchmark = Benchmark(by_person(distinct(log.rows)), split, event_type, exclude_seen == "true")
    logged = Items(Change(item_id, "put", item) for item_id, item in feed_of(log.items).items())
    catalogue = Items.of_feed(feed_of(feed.rows)) if feed else logged
    evaluation = run_benchmark(benchmark, catalogue, models, settings.device)
    print(evaluation.model_dump_json(indent=2) if as_json else evaluation)


def pretrain(
    folders: Annotated[list[Path], Argument(help="Domains, each with events.csv and items.csv.")],
    out: Annotated[Path, Option("-o", "--out", help="A new folder for the result.")],
    config: options.Config = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    device: options.Device = None,
) -> None:
    """Pre-train UniSRec on the item text and histories of other catalogues."""
    from intently.config.presets import PRETRAINING
    from intently.config.settings import Settings
    from intently.util.disk import check_new
    from intently_training.trainer.choices import Choices

    need_extra()
    _refuse_team("pretrain")
    choices = Choices("pretraining", PRETRAINING).updated(
        config, options.pairs("--set", overrides), seed
    )
    check_new(out)

    from intently_training.pretrain import pretrain

    pretrain(folders, choices, Settings.load(device=device).device).write(out)
    print(f"Next: intently train events.csv --items items.csv --from {shlex.quote(str(out))}")


def demo(
    port: options.Port = None,
    home: Annotated[Path, Option(help="The demo's own home.")] = Path(".intently-demo"),
    serve: Annotated[bool, Option(help="With --no-serve, stop once there is a model.")] = True,
) -> None:
    """Generate a shop, train on it and serve it."""
    from intently.api import server
    from intently.config.settings import Settings

    need_extra()
    settings = Settings.load(home=home, port=port).model_copy(update={"redis": None})
    if serve:
        server.check_can_serve(settings)

    from intently_training.demo import prepare_demo

    suggest = prepare_demo(home, settings.device)
    if serve:
        server.serve(settings, lambda url: print(suggest(url, settings.has_keys), flush=True))


def _refuse_team(command: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(f"Only `train` runs on several processes. Run {command} without torchrun.")


def need_extra() -> None:
    if not all(map(find_spec, ("torch", "onnx", "sklearn"))):
        raise InputError(
            "Training needs PyTorch, which the serving install leaves out. In intently's "
            'checkout, run: pip install ".[train]"'
        )
