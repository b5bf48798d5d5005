"""Exporting the retriever and the ranker to ONNX, and checking the graphs against PyTorch."""

import copy
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
import torch
from torch import Tensor, nn

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Manifest
from intently.catalogue.index import CatalogueIndex
from intently.domain.events import NOW, Event
from intently.engine.encoder import Encoder
from intently.engine.runtime import Graph
from intently.errors import BundleError
from intently.util.arrays import Floats
from intently_training.data.sequences import Sequences
from intently_training.export.index import build_index
from intently_training.ranker.model import Ranker
from intently_training.retriever.model import Retriever

_TOLERANCE: Final = 1e-3
"""The error allowed in a graph's output, relative to its largest value or 1. Chosen by
judgement."""


@torch.no_grad()
def export_retriever(
    model: Retriever, manifest: Manifest, counts: Floats, samples: Sequence[Sequence[Event]]
) -> Bundle:
    """A bundle with the retriever's graph, embeddings and index. `counts` are the items' recent
    events. `samples` are real histories, on which the graph is checked and the index is tuned."""
    vocabulary, window = model.vocabulary, model.config.window
    encoder = copy.deepcopy(model.eval().encoder).cpu()
    # The extremes too: one step, and a full window.
    samples = [
        *(events for events in samples if vocabulary.steps(events)),
        [Event(NOW, vocabulary.item_ids[0])],
    ]
    samples.append([Event(NOW, item_id) for item_id in np.resize(vocabulary.item_ids[:9], window)])
    sequences = Sequences.of(samples, vocabulary)
    steps = model.inputs(sequences.batch(sequences.newest(window), model.device))
    items, context, mask = (part.cpu() for part in steps)
    intents = encoder(items, context, mask).numpy()
    inputs = model.for_all_items(model.tower).cpu().numpy()
    if not (np.isfinite(inputs).all() and np.isfinite(intents).all()):
        raise BundleError(
            "Training failed at the export step: the vectors are not finite, so no model was "
            "published. Lower fit.learning_rate with --set."
        )

    vectors = model.for_all_items(model.item_embeddings).cpu().numpy()
    axes = {0: "batch", 1: "length"}
    example = {"items": items[-2:], "context": context[-2:], "real": mask[-2:]}
    bundle = Bundle(
        manifest=manifest,
        vocabulary=vocabulary,
        encoder=to_onnx(encoder, example, dict.fromkeys(example, axes), ["intents"]),
        inputs=inputs,
        vectors=vectors,
        index=build_index(vectors[: vocabulary.offered], intents),
        trending=(counts + 0.1) / (counts + 0.1).sum(),
    )
    encode = Encoder(bundle, CatalogueIndex(bundle, None), "cpu")
    served = [encode([vocabulary.steps(events)])[0][0] for events in samples]
    check_agreement("encoder", np.array(served), intents)
    return bundle


@torch.no_grad()
def export_ranker(model: Ranker, sample: Mapping[str, Tensor]) -> bytes:
    """The ranker's ONNX graph. `sample` is a batch of its inputs, by their names in the graph."""
    model = model.cpu().eval()
    candidate_axes = {"logits": 1, "own": 2, "pairs": 3, "matches": 2, "candidates": 1}
    axes = {name: {0: "batch"} for name in sample}
    for name in candidate_axes.keys() & sample.keys():
        axes[name][candidate_axes[name]] = "candidates"
    for name in sample.keys() - {"logits", "own", "candidates"}:
        axes[name][1] = "steps"
    graph = to_onnx(model, {name: value[:2] for name, value in sample.items()}, axes, ["scores"])
    served = Graph(graph, "cpu")({name: value.numpy() for name, value in sample.items()})
    check_agreement("ranker", served, model(*sample.values()).numpy())
    return graph


def to_onnx(
    module: nn.Module,
    example: Mapping[str, Tensor],
    dynamic: Mapping[str, Mapping[int, str]],
    outputs: Sequence[str],
) -> bytes:
    """Export with the tracing exporter. It is deprecated, which is one reason why torch is pinned,
    but it takes 0.3 s where the default takes 6 to 9 s, and its graphs run as fast."""
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(example.values()),
            graph,
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=dynamic,
            dynamo=False,
        )
    return bytes(graph.getvalue())


def check_agreement(graph: str, served: Floats, trained: Floats) -> None:
    """Raise unless ONNX and PyTorch agree. Rounding can tip a near tie in the intent head's choice
    of anchor steps, so one sample in fifty may differ."""
    errors = np.abs(served - trained).reshape(len(trained), -1).max(axis=1)
    differing = int((~(errors <= _TOLERANCE * np.abs(trained).max(initial=1))).sum())
    if differing > 1 + len(trained) // 50:
        raise BundleError(
            f"The exported {graph} disagrees with PyTorch on {differing} of {len(trained)} samples,"
            " so no model was published. Install the versions in intently's constraints.txt."
        )
