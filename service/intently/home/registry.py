"""The model registry: one bundle (a trained model's files) for each version, and which is live."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import (
    MANIFEST,
    Manifest,
    UnknownFormatError,
    Verdict,
    read_manifest,
    verify,
)
from intently.config.settings import limits
from intently.errors import BundleError, ConflictError, IntentlyError, MissingError
from intently.schemas.jobs import Findings, Model, Models
from intently.util.disk import atomic_write, locked


class State(BaseModel):
    promoted: list[str] = []
    """The promoted versions in order. The last is live, and a rollback goes to the one before."""
    automatic: bool = True
    """Whether a new model that passes the quality gate goes live. False after a rollback."""

    @property
    def live(self) -> str | None:
        return self.promoted[-1] if self.promoted else None


class Registry:
    def __init__(self, folder: Path) -> None:
        self.folder, self._state = folder, folder / "state.json"

    def state(self) -> State:
        try:
            return State.model_validate_json(self._state.read_bytes())
        except FileNotFoundError:
            return State()
        except ValidationError as error:
            raise BundleError(
                f"{self._state} is damaged. Delete it, then run `intently models promote VERSION`."
            ) from error

    def live(self) -> Path:
        """The live bundle's folder."""
        if (version := self.state().live) is None:
            raise BundleError(
                f"There is no model in {self.folder.parent} yet. Run `intently train events.csv` "
                "first, or point --home at the folder that you trained in."
            )
        return self.folder / version

    def bundle(self) -> Bundle:
        """Load the live bundle."""
        return Bundle.read(self.live())

    def manifests(self) -> list[Manifest]:
        """The manifests of the readable models, newest first."""
        found = []
        for folder in self._versions():
            with suppress(IntentlyError):
                found.append(read_manifest(folder))
        return found

    def described(self) -> Models:
        """Describe every undamaged model, including those that only a newer release can read."""
        state, models = self.state(), []
        for folder in self._versions():
            with suppress(BundleError):
                models.append(_described(folder, is_live=folder.name == state.live))
        return Models(live=state.live, automatic=state.automatic, models=models)

    def publish(self, bundle: Bundle) -> str | None:
        """Store a bundle, and promote it if allowed. Returns the reason if it was not promoted.
        Only one trainer may call this at a time."""
        version, verdict = bundle.manifest.version, bundle.manifest.verdict
        bundle.write(self.folder / version)
        with self._changing() as state:
            if not verdict.passed:
                refusal = verdict.reason
            elif not state.automatic:
                refusal = "After a rollback, no model goes live until one is promoted."
            elif verdict.rival not in {None, state.live}:
                refusal = "Another model went live while this one was training."
            else:
                refusal, state.promoted = None, [*state.promoted, version]
        self._prune()
        return refusal

    def promote(self, version: str) -> None:
        if self.folder / version not in self._versions():
            raise MissingError("There is no such model. See `intently models list`.")
        with self._changing() as state:
            verify(self.folder / version)
            state.promoted = [*(other for other in state.promoted if other != version), version]
            state.automatic = True

    def roll_back(self) -> None:
        self.live()
        with self._changing() as state:
            if not (earlier := [v for v in state.promoted[:-1] if (self.folder / v).is_dir()]):
                raise ConflictError("No earlier model is kept. Promote another, or train one.")
            verify(self.folder / earlier[-1])
            state.promoted, state.automatic = earlier, False

    def _versions(self) -> list[Path]:
        return sorted((path.parent for path in self.folder.glob(f"[!.]*/{MANIFEST}")), reverse=True)

    def _prune(self) -> None:
        with self._changing() as state:
            kept = {
                *state.promoted[-2:],
                *(v.name for v in self._versions()[: limits().keep_models]),
            }
            state.promoted = [version for version in state.promoted if version in kept]
            for folder in self._versions():
                if folder.name not in kept:  # Renamed first, so that deletion is atomic.
                    folder.rename(folder.with_name(f".draft-{folder.name}"))
            for draft in self.folder.glob(".draft-*/"):
                shutil.rmtree(draft)

    @contextmanager
    def _changing(self) -> Iterator[State]:
        with locked(self.folder / "lock"):
            yield (state := self.state())
            with atomic_write(self._state) as draft:
                draft.write_text(state.model_dump_json(indent=2))


def _described(folder: Path, is_live: bool) -> Model:
    try:
        manifest = read_manifest(folder)
    except UnknownFormatError as error:
        manifest = Manifest(version=folder.name, window=0, verdict=Verdict(reason=str(error)))
    try:
        report = Findings(**manifest.report)
    except ValidationError:  # The model has no report, or one of another release.
        report = None
    return Model(
        version=manifest.version,
        live=is_live,
        preset=manifest.preset,
        ndcg=manifest.scores().get("ndcg"),
        report=report,
        passed=manifest.verdict.passed,
        reason=manifest.verdict.reason,
    )


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
