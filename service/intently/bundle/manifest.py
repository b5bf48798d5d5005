"""A bundle's manifest: what the model needs, how it was trained, and its files' checksums."""

import json
from pathlib import Path
from typing import Any, Final

from pydantic import BaseModel, ValidationError

from intently.config.event_types import EventType
from intently.errors import BundleError, InputError, field_problems
from intently.util.disk import checksum

FORMAT: Final = 2
"""Bundles of every earlier format must stay readable, so a new manifest field needs a default that
describes the bundles which lack it."""
MANIFEST: Final = "manifest.json"
_REMEDY: Final = "Copy the whole bundle again, or run `intently train` for a new one."


class UnknownFormatError(InputError):
    """A bundle is not damaged, but another release wrote it and this one cannot read it."""


class RankerSpec(BaseModel, frozen=True):
    """The candidates and features that a ranker was trained on, and so must be served."""

    # A manifest of format 1 names none, and has these.
    sources: tuple[str, ...] = ("intents", "searched", "repeats", "neighbours", "trending")
    features: tuple[str, ...] = (
        *("retriever_logit", "intent_spread", "history_length", "popularity", "repeats"),
        *("similarity", "same_item", "shared_groups", "neighbour_links"),
    )
    candidates: int
    """The fewest candidates that come from the retriever."""
    related: int
    """The quota of those from the history and its neighbours. Many repeats double it."""
    trending: int = 0
    """How many trending items are candidates."""
    steps: int
    """How many of a history's newest steps the ranker reads."""
    interests: bool = False
    """Whether the ranker has SESRec's interests."""


class Verdict(BaseModel, frozen=True):
    """Whether a candidate model passed the gate, and why."""

    passed: bool = True
    reason: str = "There was no live model to compare it with."
    rival: str | None = None
    """The version of the incumbent that it was compared with."""


class Origin(BaseModel, frozen=True):
    """The training afresh that a model's weights go back to."""

    time: float
    """In seconds since 1970."""
    events: int
    settings: str
    """A hash of all but the events that the weights depend on."""
    tombstones: int
    """How many the archive had."""


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    version: str
    window: int
    """How many of a history's newest steps the encoder reads."""
    plan: RankerSpec | None = None
    together: dict[str, float] = {}
    """The fitted weights of `engine.together`, by name. One that is absent has its default."""
    offset: float = 0
    """A constant taken from every logit, so that a score is roughly the chance of being next."""
    event_types: dict[str, EventType] = {}
    """What the types meant in training."""
    archive_mark: int = 0
    """The model learnt from the archive's rows below this arrival number."""
    removals: int = 0
    """The archive's `removals` at training."""
    half_life: int | None = None
    """The half-life of trending, in microseconds. Format 1 names none."""
    origin: Origin | None = None
    withheld: list[int] = []
    """The arrival numbers of the rows that it did not learn, on which the gate compares it."""
    fingerprint: str = ""
    """A hash of the data and the settings, so that the same model is not trained twice."""
    verdict: Verdict = Verdict()
    preset: str = ""
    choices: dict[str, Any] = {}
    """The settings that were chosen; `config` adds those that followed from the data."""
    config: dict[str, Any] = {}
    report: dict[str, Any] = {}
    checksums: dict[str, str] = {}
    """SHA-256 of every other file."""

    def scores(self) -> dict[str, Any]:
        """The served model's scores on its own held-out events."""
        return dict(self.report.get("scores", {}).get(self.report.get("served"), {}))


def read_manifest(folder: Path) -> Manifest:
    path, remedy = folder / MANIFEST, "Upgrade intently to the release that wrote it."
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise UnknownFormatError(
                f"{path} has format version {stored['format']}, but this release of intently "
                f"reads up to version {FORMAT}. {remedy}"
            )
        return Manifest.model_validate(stored)
    except ValidationError as error:
        field, problem = field_problems(error.errors())[0]
        raise UnknownFormatError(
            f"{path} has a layout that this release cannot read ({field}: {problem}). {remedy}"
        ) from error
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BundleError(f"{path} is missing or damaged. {_REMEDY}") from error


def verify(folder: Path) -> Manifest:
    """Check that a bundle's files are the ones that its manifest lists, and return that."""
    manifest = read_manifest(folder)
    for name, expected in manifest.checksums.items():
        path = folder / name
        if not path.is_file() or checksum(path) != expected:
            raise BundleError(f"{path} is missing, damaged or from another model. {_REMEDY}")
    return manifest
