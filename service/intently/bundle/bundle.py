"""A bundle: one trained model as plain data, in a folder that a manifest vouches for."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from intently.bundle.manifest import MANIFEST, Manifest, RankerSpec, verify
from intently.bundle.vocabulary import Vocabulary
from intently.search.index import InvertedIndex, Postings
from intently.util.arrays import Floats, Ints
from intently.util.disk import atomic_write, checksum

if TYPE_CHECKING:  # Commands that only read manifests should not wait for it.
    import faiss


@dataclass(frozen=True)
class Ranking:
    """The tables that the ranker's features come from."""

    plan: RankerSpec
    text: Ints
    """[items, T] The unit vector of each item's text, `as_bytes`."""
    groups: Ints
    """[items, G] The item's group, in each of G ways of grouping."""
    rarities: Floats
    """[items, G] The group's IDF: from 0, for no group, towards 1."""
    counts: Floats
    """[items, n] Popularity at training."""
    neighbours: Ints
    """[items, M] The nearest rows by text, or in format 1 also by events. Best first, then -1."""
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
    """[items, D] Embeddings. An item's logit is its largest inner product with an intent."""
    index: faiss.Index
    """The nearest-neighbour index of the offered items' `vectors`."""
    trending: Floats
    """[items] Each item's share of interest at training, always above 0."""
    ranking: Ranking | None = None
    ranker: bytes | None = None
    """ONNX: the inputs of `engine.features.inputs` give `scores` [B, C], as logits."""
    statistics: bytes | memoryview = b""
    """An encoded snapshot of the statistics at the end of training. Format 1 has none."""
    counted: bytes | memoryview = b""
    """A packed bit for each arrival number: whether that row is in `statistics`."""
    weights: bytes | memoryview = b""
    """The retriever's PyTorch weights as an .npz file, from which a retraining goes on."""

    def amended(self, **fields: Any) -> Bundle:
        """The same model, with these fields of its manifest changed."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def write(self, folder: Path) -> None:
        """Create `folder`, whole or not at all."""
        import faiss

        vocabulary, text_index = self.vocabulary, self.vocabulary.text_index
        names = {
            "item_ids": list(vocabulary.item_ids),
            "offered": vocabulary.offered,
            "types": list(vocabulary.types),
            "reads_searches": vocabulary.reads_searches,
            "terms": list(text_index.terms),
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {name: getattr(self.ranking, name) for name in _RANKING_ARRAYS if self.ranking}
        arrays |= {f"term_{n}": a for n, a in text_index.postings._asdict().items()}
        arrays |= {name: np.frombuffer(getattr(self, name), np.uint8) for name in _BLOBS}
        with atomic_write(folder) as draft:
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
    def read(cls, folder: Path) -> Bundle:
        """Open a bundle. No file is parsed before its checksum has matched."""
        import faiss

        manifest = verify(folder)

        def array(name: str) -> Any:
            # Mapped, so workers share it; as a plain view, since np.memmap indexes slowly.
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

        names = json.loads((folder / "vocabulary.json").read_bytes())
        text_index = InvertedIndex(
            names.pop("terms"), Postings(*(array(f"term_{n}") for n in Postings._fields))
        )
        plan = manifest.plan
        return cls(
            manifest=manifest,
            vocabulary=Vocabulary(**names, text_index=text_index),
            encoder=(folder / "encoder.onnx").read_bytes(),
            index=faiss.read_index(str(folder / "index.faiss"), faiss.IO_FLAG_MMAP_IFC),
            ranking=Ranking(plan, *map(array, _RANKING_ARRAYS)) if plan else None,
            ranker=(folder / "ranker.onnx").read_bytes() if plan else None,
            **{name: array(name) for name in _ARRAYS},
            **{name: read_blob(folder, manifest, name) for name in _BLOBS},
        )


def read_blob(folder: Path, manifest: Manifest, name: str) -> Any:
    """One of a bundle's byte strings, from a folder that is verified. Empty if it has none."""
    is_there = f"{name}.npy" in manifest.checksums
    return (
        np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False).data if is_there else b""
    )


_ARRAYS: Final = ("inputs", "vectors", "trending")
_BLOBS: Final = ("statistics", "counted", "weights")
_RANKING_ARRAYS: Final = ("text", "groups", "rarities", "counts", "neighbours", "links")
