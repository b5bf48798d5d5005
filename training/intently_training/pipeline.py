"""The whole of training, from a log to a bundle."""

from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl
import torch

from intently.contract.bundle import Bundle, Manifest
from intently.contract.errors import InputError
from intently.contract.log import histories
from intently.contract.settings import Device
from intently.engine.engine import Engine
from intently.home.registry import new_version
from intently_training.data.catalogue import Catalogue, trending
from intently_training.data.sequences import Sequences
from intently_training.data.splits import Split, leave_last_out
from intently_training.export import export
from intently_training.fit import fit
from intently_training.machine import keep_freed_memory, training_device
from intently_training.metrics import Scores, has_many_repeats, popular_lists, served_lists
from intently_training.model.retriever import Retriever
from intently_training.presets import Choices
from intently_training.progress import stage
from intently_training.report import Counts, Report
from intently_training.sizing import defaults_for
from intently_training.validation import Validation

_HELD_OUT_USERS: Final = 10_000
_FEWEST_USERS: Final = 5
_SAMPLES: Final = 200


def train(
    log: pl.DataFrame, feed: pl.DataFrame | None, choices: Choices, device: Device = "auto"
) -> Bundle:
    """Fit without some users' last items, score that model on them, then fit them too."""
    where = training_device(device)
    keep_freed_memory()
    rng = np.random.default_rng(choices.seed)
    torch.manual_seed(choices.seed)

    with stage("Preparing the data"):
        counts = Counts.of(log, feed)
        split = leave_last_out(log, _HELD_OUT_USERS, rng)
        _check_enough(counts, split)
        catalogue = Catalogue.of(log, feed)
        vocabulary = catalogue.vocabulary
        given, everything = (
            Sequences.of((events for _, events in histories(rows)), vocabulary)
            for rows in (split.given, log)
        )
        config = choices.over(defaults_for(everything, len(vocabulary.item_ids)))
        exclude_seen = not has_many_repeats(split.cases)
        samples = [case.events for case in split.cases[:_SAMPLES]]
        manifest = Manifest(version=new_version(), window=config.model.window)

    with stage(f"Training on {where.type.upper()}") as watch:
        model = Retriever(config.model, catalogue).to(where)
        validation = Validation(model, split.cases, exclude_seen)
        curve = fit(model, given, config.fit, rng, watch, validation)

    with stage("Scoring on held-out events"):
        engine = Engine(export(model, manifest, trending(split.given, vocabulary), samples))
        served, popular = (
            Scores.of(lists(engine, split.cases, exclude_seen), split.cases, vocabulary.offered)
            for lists in (served_lists, popular_lists)
        )

    with stage("Learning those events too") as watch:
        fit(model, everything, config.fit.continued(), rng, watch)
        bundle = export(model, manifest, trending(log, vocabulary), samples)

    report = Report(
        counts=counts,
        cases=len(split.cases),
        exclude_seen=exclude_seen,
        model=served,
        popularity=popular,
        curve=curve,
        device=where.type,
    )
    facts = {
        "archive_mark": log.select(pl.col("arrival").max() + 1).item(),
        "config": config.model_dump(),
        "report": report.model_dump(),
    }
    return replace(bundle, manifest=manifest.model_copy(update=facts))


def _check_enough(counts: Counts, split: Split) -> None:
    if len(split.cases) < _FEWEST_USERS or counts.items < 2:
        raise InputError(
            f"Too little data to train: found {counts.events:,} events, {counts.items:,} items "
            f"and {counts.users:,} users, of whom {len(split.cases)} have two or more events. "
            f"Training needs 2 items, and {_FEWEST_USERS} users with two or more events each."
        )
