"""Item text through a pretrained encoder in ONNX Runtime, with the vectors cached on disk."""

import hashlib
import os
import random
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import numpy as np
import onnxruntime as ort
import polars as pl

from intently.errors import InputError
from intently.util.arrays import Floats
from intently.util.disk import atomic_write
from intently_training.trainer.progress import stage

_GRAPHS: Final = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""The model files to look for, in order of preference: the quantised graph runs twice as fast."""
# Round values, chosen by judgement. The paper reads up to 512 tokens.
_MOST_TOKENS: Final = 128
_BATCH: Final = 32


def encode_items(item_texts: Sequence[str], encoder: str, word_dropout: float = 0) -> Floats:
    """[items, T] Text embeddings, zero for an item with no text. Each word is first dropped with
    probability `word_dropout`."""
    rng = random.Random(0)
    texts = [
        " ".join([w for w in words if rng.random() >= word_dropout] or words)
        for words in map(str.split, item_texts)
    ]
    if not any(character.isalpha() for text in texts for character in text):
        raise InputError(
            "This model needs item text. Give --items a file with a title column, "
            "or choose another preset."
        )
    vectors = encode_texts(texts, encoder)
    vectors[[not text for text in texts]] = 0
    return vectors


def encode_texts(texts: Sequence[str], encoder: str) -> Floats:
    """[texts, T] Mean-pooled token states as unit vectors, from the cache where it has them."""
    tokenizer, graph = _find(encoder, ["tokenizer.json"]), _find(encoder, _GRAPHS)
    with graph.open("rb") as file:
        folder = _cache_folder() / hashlib.file_digest(file, "sha256").hexdigest()[:16]
    wanted = pl.DataFrame({"text": texts})
    cached = [
        pl.scan_parquet(part, glob=False).join(wanted.lazy(), on="text", how="semi").collect()
        for part in sorted(folder.glob("*.parquet"))
    ]
    if missing := sorted(set(texts).difference(*(part["text"] for part in cached)), key=_size):
        cached.append(pl.DataFrame({"text": missing, "vector": _embed(missing, tokenizer, graph)}))
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / f"{uuid.uuid4().hex}.parquet") as draft:
            cached[-1].write_parquet(draft)
    known = pl.concat(cached).unique("text")
    return wanted.join(known, on="text", maintain_order="left")["vector"].to_numpy(writable=True)


def _size(text: str) -> tuple[int, str]:
    return len(text), text


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "intently" / "text"


def _find(encoder: str, names: Sequence[str]) -> Path:
    """The first of these files that the encoder's folder, or its Hugging Face repository, has."""
    for name in names:
        if Path(encoder).is_dir():
            if (Path(encoder) / name).is_file():
                return Path(encoder) / name
            continue
        from huggingface_hub import hf_hub_download

        with suppress(Exception):  # The hub's client has no common base class for its failures.
            return Path(hf_hub_download(encoder, name))
    raise InputError(
        f"The text encoder {encoder} cannot be had: found no {' or '.join(names)}. Check the "
        "network, or use --set model.text_encoder=FOLDER with tokenizer.json and model.onnx in it."
    )


def _embed(texts: Sequence[str], tokenizer_file: Path, graph: Path) -> Floats:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file)).compile()
    truncation, padding = tokenizers.Truncation(max_length=_MOST_TOKENS), tokenizers.Padding()
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    sums = []
    with stage("Encoding item text") as on_progress:
        for first in range(0, len(texts), _BATCH):
            batch = list(texts[first : first + _BATCH])
            encoded = tokenizer.encode_batch(batch, truncation=truncation, padding=padding)
            ids = np.array([encoding.ids for encoding in encoded], np.int64)
            mask = np.array([encoding.attention_mask for encoding in encoded], np.int64)
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = session.run(None, {i.name: feed[i.name] for i in session.get_inputs()})[0]
            sums.append((states * mask[..., None]).sum(axis=1))
            on_progress(first / len(texts), "")
    vectors = np.concatenate(sums)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
