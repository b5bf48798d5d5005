"""Pre-training UniSRec on several domains at once, from item text alone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from intently.config.settings import Device
from intently.domain.items import Items
from intently.domain.log import by_person, distinct
from intently.errors import InputError
from intently.ingest.events import read_events
from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Sequences
from intently_training.data.usable import usable
from intently_training.retriever.task import RetrievalTask
from intently_training.trainer.choices import Choices
from intently_training.trainer.defaults import defaults_for
from intently_training.trainer.loop import fit
from intently_training.trainer.machine import prepare_machine
from intently_training.trainer.pretrained import Pretrained
from intently_training.trainer.progress import stage


def pretrain(folders: Sequence[Path], choices: Choices, device: Device = "auto") -> Pretrained:
    """Pre-train on one domain for each folder. A history stays within its domain, and a batch mixes
    domains."""
    torch_device, rng = (
        prepare_machine(device, choices.plain.seed),
        np.random.default_rng(choices.plain.seed),
    )
    logs, feeds = zip(*(_domain(folder, n) for n, folder in enumerate(folders)), strict=True)
    log = pl.concat(map(usable, logs))
    training_items = TrainingItems(
        log, Items.of_feed(feed_of(pl.concat(feeds, how="diagonal_relaxed"))), searches=False
    )
    sequences = Sequences.from_log(log, training_items.vocabulary)
    if not sequences.transitions:
        raise InputError("No user has two events, so there is nothing to learn from.")
    config = choices.over(defaults_for(sequences, len(training_items), repeats=0))
    if config.model.ids or config.model.text != "encoder" or config.model.fusion != "none":
        raise InputError(
            "Only text carries over between catalogues. Leave out model.ids, model.text and "
            "model.fusion."
        )
    task = RetrievalTask(config, training_items, sequences, rng).to(torch_device)
    with stage(f"Pre-training on {torch_device.type.upper()}") as on_progress:
        fit(task, config.fit, on_progress)
    return task.model.pretrained()


def _domain(folder: Path, number: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A folder's events and items, with ids prefixed by `number` so that domains share none."""
    found = [sorted(folder.glob(f"{name}.*")) for name in ("events", "items")]
    if any(len(files) != 1 for files in found):
        raise InputError(
            f"{folder} must hold one events file and one items file, such as events.csv and "
            "items.csv."
        )
    log, feed = read_events(found[0][0], Layout()).rows, read_items(found[1][0], Layout()).rows
    user_id, item_id = (
        (f"{number}:" + pl.col(name)).alias(name) for name in ("user_id", "item_id")
    )
    return by_person(distinct(log)).with_columns(user_id, item_id), feed.with_columns(item_id)
