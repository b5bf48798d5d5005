"""Training on a home's archive, and offering the result as its live model."""

import hashlib
import math
import time

import polars as pl

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import UnknownFormatError, Verdict
from intently.config.settings import Device, limits
from intently.domain.events import DAY, event_types
from intently.domain.log import NEWEST, TIME
from intently.errors import BundleError
from intently.home.layout import Home
from intently.home.manifest import ArchiveManifest
from intently.schemas.jobs import Outcome
from intently.util.disk import claimed
from intently.version import __version__
from intently_training.data.usable import is_interest
from intently_training.evaluation.report import Report
from intently_training.pipeline import train
from intently_training.runs.origins import can_go_on, must_forget, origin_now
from intently_training.trainer import distributed
from intently_training.trainer.choices import Choices
from intently_training.trainer.loop import follow
from intently_training.trainer.machine import prepare_machine


def train_distributed(home: Home, choices: Choices, device: Device, fresh: bool) -> Outcome | None:
    """Train and publish, alone or as one of `torchrun`'s processes. Only rank 0 gets an outcome."""
    with distributed.process_group():
        if distributed.rank():
            follow(prepare_machine(device, choices.plain.seed))
            return None
        outcome = train_and_publish(home, choices, device, fresh=fresh)
        distributed.broadcast(None)
        return outcome


def train_and_publish(
    home: Home, choices: Choices, device: Device, wait: bool = False, fresh: bool = False
) -> Outcome:
    """Train on the archive, publish the bundle through the gate, and print the report. With `wait`,
    a training that is already running delays this one rather than refuses it. With `fresh`, it does
    not go on from the live model."""
    started = time.monotonic()
    home.archive.contents()  # Says so if there is no home to put a lock in.
    busy = f"Another training is running in {home.path}. Wait for it to finish."
    with claimed(home.path / "training.lock", busy, wait_seconds=math.inf if wait else 0):
        with home.archive.editing() as edit:
            edit.remember_event_types()
        live, fixed_verdict = _incumbent(home)
        if live and (origin := live.manifest.origin):  # Even if no event is new.
            fresh |= must_forget(origin, home.archive.contents().tombstones)
        if known := _already_trained(home, choices, live, fresh):
            print(known.reason)
            return known
        bundle, is_tainted = _train_on_archive(home, choices, device, live, fresh)
        if is_tainted:  # Only once, or frequent erasures would let no model through.
            print("A user was erased meanwhile, so training starts again without them.")
            bundle, _ = _train_on_archive(home, choices, device, live, fresh)
        if fixed_verdict:
            bundle = bundle.amended(verdict=fixed_verdict)
        refusal = home.models.publish(bundle)
    version, reason = bundle.manifest.version, refusal or bundle.manifest.verdict.reason
    print(f"\n{Report.model_validate(bundle.manifest.report)}\n{reason}")
    state = "is kept, but not live" if refusal else "is live"
    print(f"Model {version} {state}, after {time.monotonic() - started:.0f} s.")
    return Outcome(model=version, trained=True, promoted=not refusal, reason=reason)


def _incumbent(home: Home) -> tuple[Bundle | None, Verdict | None]:
    """The live model; or, if there is one that cannot be read, the verdict on any candidate."""
    try:
        return home.models.bundle(), None
    except UnknownFormatError as error:
        return None, Verdict(passed=False, reason=f"Not compared with the live model. {error}")
    except BundleError:
        if version := home.models.state().live:
            return None, Verdict(reason=f"It replaces {version}, which is damaged.", rival=version)
        return None, None


def _already_trained(
    home: Home, choices: Choices, live: Bundle | None, fresh: bool
) -> Outcome | None:
    """The outcome to report if a kept model has the same data and settings; else None."""
    wanted = _fingerprint(home.archive.contents(), choices)
    same = [
        manifest.version
        for manifest in home.models.manifests()
        if manifest.fingerprint == wanted and not (fresh and manifest.report.get("went_on_from"))
    ]
    if not live or not same:
        return None
    version = live.manifest.version if live.manifest.version in same else same[0]
    reason = f"Nothing to train: model {version} has the same data and settings."
    promoted = version == live.manifest.version
    return Outcome(model=version, trained=False, promoted=promoted, reason=reason)


def _train_on_archive(
    home: Home, choices: Choices, device: Device, live: Bundle | None, fresh: bool
) -> tuple[Bundle, bool]:
    """Train a bundle. Also returns whether a user that it learnt from was erased meanwhile."""
    with home.archive.reading() as view:
        log, items = view.events(), view.items()
    if days := limits().training_days:
        log = log.filter(TIME.ge(TIME.filter(is_interest()).quantile(NEWEST) - days * DAY))
    contents, origin = view.contents, origin_now(view.contents, items, choices, log.height)
    earlier = live.manifest.origin if live and not fresh else None
    may_go_on = bool(earlier and can_go_on(earlier, origin))
    is_unvetted = _unvetted(contents, live.manifest.archive_mark) if live else None
    bundle = train(log, items, choices, device, live, may_go_on=may_go_on, is_unvetted=is_unvetted)
    bundle = bundle.amended(
        archive_mark=contents.end,
        removals=contents.removals,
        origin=earlier if bundle.manifest.report["went_on_from"] else origin,
        fingerprint=_fingerprint(contents, choices),
    )
    with home.archive.reading() as now:
        if now.contents.erasures == contents.erasures:
            return bundle, False
        kept = now.scan().filter(pl.col("arrival").is_in(log["arrival"].implode())).select(pl.len())
        return bundle, kept.collect().item() < log.height


def _unvetted(contents: ArchiveManifest, archive_mark: int) -> pl.Expr | None:
    """Whether a row was imported after the live model's training. None if no row was."""
    starts = [0, *(segment.end for segment in contents.segments)]
    spans = [
        pl.col("arrival").is_between(start, segment.end, "left")
        for start, segment in zip(starts, contents.segments, strict=False)
        if segment.imported and segment.end > archive_mark
    ]
    return pl.any_horizontal(spans) if spans else None


def _fingerprint(contents: ArchiveManifest, choices: Choices) -> str:
    """A hash of the data, settings and release that a model is trained with."""
    settings = choices.stored(), event_types(), limits().training_days
    return hashlib.sha256(
        repr((contents.fingerprint(), settings, __version__)).encode()
    ).hexdigest()
