"""A bundle: one trained model as plain data, in a folder that a manifest vouches for."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from pydantic import BaseModel, ValidationError

from intently.contract.arrays import Floats, Ints
from intently.contract.disk import appearing, checksum
from intently.contract.errors import BundleError, InputError, field_problems
from intently.contract.history import Vocabulary
from intently.contract.lexicon import Lexicon, Postings
from intently.contract.meanings import Meaning

if TYPE_CHECKING:  # Commands that only read manifests should not wait for it.
    import faiss

FORMAT: Final = 1
"""Bundles of every earlier format must stay readable. A new manifest field needs no new format,
but it needs a default that describes the bundles which lack it."""
MANIFEST: Final = "manifest.json"


class UnknownFormatError(InputError):
    """A bundle is not damaged, but another release wrote it and this one cannot read it."""


class Plan(BaseModel, frozen=True):
    """What the ranker is given."""

    candidates: int
    """From the retriever, at least."""
    related: int
    """From the history and its neighbours, at most."""
    trending: int = 0
    steps: int
    interests: bool = False


class Verdict(BaseModel, frozen=True):
    """Whether a candidate model passed the gate, and why."""

    passed: bool = True
    reason: str = "There was no live model to compare it with."
    rival: str | None = None


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    version: str
    window: int
    """How many of a history's newest steps the encoder reads."""
    plan: Plan | None = None
    offset: float = 0
    """Taken from every logit, so that a score is roughly the chance of being next."""
    event_types: dict[str, Meaning] = {}
    """What the types meant in training."""
    archive_mark: int = 0
    """The model learnt from the archive's rows below this arrival number."""
    withheld: list[int] = []
    """Except for the rows with these numbers, on which the gate compared it and may again."""
    fingerprint: str = ""
    """Of the data and the settings."""
    verdict: Verdict = Verdict()
    preset: str = ""
    choices: dict[str, Any] = {}
    """The settings that were chosen; `config` adds those that followed from the data."""
    config: dict[str, Any] = {}
    report: dict[str, Any] = {}
    checksums: dict[str, str] = {}
    """SHA-256 of every other file."""

    def scores(self) -> dict[str, Any]:
        """On its own held-out events."""
        return dict(self.report.get("scores", {}).get(self.report.get("served"), {}))


@dataclass(frozen=True)
class Ranking:
    """The tables that the ranker's features come from."""

    plan: Plan
    text: Ints
    """[items, T] The unit vector of each item's text, `as_bytes`."""
    groups: Ints
    """[items, G] The item's group, in each of G ways of grouping."""
    rarities: Floats
    """[items, G] How much sharing that group says: from 0, for no group, towards 1."""
    counts: Floats
    """[items, n] Popularity over several spans of time."""
    neighbours: Ints
    """[items, M] Rows, best first, padded with -1."""
    links: Floats
    """[items, M, n] How each neighbour is linked to the item, in half precision."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    vocabulary: Vocabulary
    encoder: bytes
    """ONNX: `items` [B, L, W], `context` [B, L, 2] (kind and gap) and `real` [B, L], padded on
    the left, give `intents` [B, K, D]."""
    inputs: Floats
    """[items, W] Each item as the encoder reads it."""
    vectors: Floats
    """[items, D] An item's logit is its vector's largest inner product with an intent."""
    index: "faiss.Index"
    """Over the offered items' `vectors`."""
    trending: Floats
    """[items] Each item's share of recent interest, always above 0."""
    ranking: Ranking | None = None
    ranker: bytes | None = None
    """ONNX: the inputs of `engine.features` give `scores` [B, C], as logits."""

    def amended(self, **fields: Any) -> "Bundle":
        """The same model, with these fields of its manifest changed."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def write(self, folder: Path) -> None:
        """Create `folder`, whole or not at all."""
        import faiss

        vocabulary, lexicon = self.vocabulary, self.vocabulary.lexicon
        names = {
            "item_ids": list(vocabulary.item_ids),
            "offered": vocabulary.offered,
            "types": list(vocabulary.types),
            "reads_searches": vocabulary.reads_searches,
            "terms": list(lexicon.terms),
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {name: getattr(self.ranking, name) for name in _RANKING_ARRAYS if self.ranking}
        arrays |= {f"term_{n}": a for n, a in lexicon.postings._asdict().items()}
        with appearing(folder) as draft:
            draft.mkdir(parents=True)
            (draft / "vocabulary.json").write_text(json.dumps(names))
            (draft / "encoder.onnx").write_bytes(self.encoder)
            if self.ranker:
                (draft / "ranker.onnx").write_bytes(self.ranker)
            faiss.write_index(self.index, str(draft / "index.faiss"))
            for name, array in arrays.items():
                np.save(draft / f"{name}.npy", array, allow_pickle=False)
            checksums = {path.name: checksum(path) for path in sorted(draft.iterdir())}
            plan = self.ranking.plan if self.ranking else None
            manifest = self.manifest.model_copy(update={"checksums": checksums, "plan": plan})
            (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        """Open a bundle. No file is parsed before its checksum has matched."""
        import faiss

        manifest = verify(folder)

        def array(name: str) -> Any:
            # Mapped, so workers share it; as a plain view, since np.memmap indexes slowly.
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

        names = json.loads((folder / "vocabulary.json").read_bytes())
        lexicon = Lexicon(
            names.pop("terms"), Postings(*(array(f"term_{n}") for n in Postings._fields))
        )
        plan = manifest.plan
        return cls(
            manifest=manifest,
            vocabulary=Vocabulary(**names, lexicon=lexicon),
            encoder=(folder / "encoder.onnx").read_bytes(),
            index=faiss.read_index(str(folder / "index.faiss"), faiss.IO_FLAG_MMAP_IFC),
            ranking=Ranking(plan, *map(array, _RANKING_ARRAYS)) if plan else None,
            ranker=(folder / "ranker.onnx").read_bytes() if plan else None,
            **{name: array(name) for name in _ARRAYS},
        )


_ARRAYS: Final = ("inputs", "vectors", "trending")
_RANKING_ARRAYS: Final = ("text", "groups", "rarities", "counts", "neighbours", "links")
_REMEDY: Final = "Copy the whole bundle again, or run `intently train` for a new one."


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
