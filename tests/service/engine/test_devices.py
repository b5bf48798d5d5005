"""Choosing a device, against stand-ins for the GPU builds."""

import sys

import faiss
import onnxruntime
import pytest

from intently.catalogue.vectors import Table
from intently.engine.engine import Engine
from intently.engine.retrieval import Searcher
from intently.errors import InputError
from tests.support import list_request

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
WORKING_FAISS = """
import numpy
StandardGpuResources = object
class GpuIndexFlatIP:
    def __init__(self, resources, width): pass
    def add(self, vectors): self.vectors = vectors
    def search(self, queries, k): return None, numpy.argsort(-queries @ self.vectors.T)[:, :k]
"""
DYING_FAISS = "import os; os._exit(134)"


@pytest.mark.parametrize("has_kernels", [True, False])
def test_auto_takes_the_gpu_only_if_a_graph_runs_there(shop_bundle, monkeypatch, has_kernels):
    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers):
            super().__init__(graph, options, [CPU])
            self.get_providers = lambda: [CUDA, CPU][-len(providers) :]

    def bound(graph, inputs):
        if not has_kernels:
            raise RuntimeError("no kernel image is available for execution on the device")
        return graph._session.run(None, {name: inputs[name] for name in graph._inputs})[0]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr("intently.engine.runtime.Graph.bound", bound)
    engine = Engine(shop_bundle, None, "auto")
    assert {engine.devices["encoder"], engine.devices["ranker"]} == {
        "cuda" if has_kernels else "cpu"
    }
    assert len(engine.recommend([list_request([])])[0].items) == 10
    if not has_kernels:
        with pytest.raises(InputError, match="ONNX Runtime cannot use it"):
            Engine(shop_bundle, None, "cuda")


@pytest.fixture
def reserved(monkeypatch, tmp_path):
    """The GPU resources that get made. A child process imports `tmp_path`'s faiss."""
    made = []

    class Resources:
        def __init__(self):
            made.append(self)

        def setTempMemory(self, size):  # noqa: N802
            pass

    def forget():
        if gpu := sys.modules.get("intently.engine.gpu"):
            gpu._resources.cache_clear()
            gpu._trial_fault.cache_clear()

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "StandardGpuResources", Resources, raising=False)
    monkeypatch.setattr(faiss, "GpuIndexFlatIP", lambda _, d: faiss.IndexFlatIP(d), raising=False)
    forget()
    yield made
    forget()


def test_indexes_share_one_set_of_gpu_resources(bundle, reserved, tmp_path):
    (tmp_path / "faiss.py").write_text(WORKING_FAISS)
    searchers = [Searcher(bundle.index, Table(bundle.vectors), "auto") for _ in range(3)]
    assert ([searcher.device for searcher in searchers], len(reserved)) == (["cuda"] * 3, 1)


def test_auto_keeps_the_index_off_a_gpu_on_which_faiss_would_abort(bundle, reserved, tmp_path):
    (tmp_path / "faiss.py").write_text(DYING_FAISS)
    assert (Searcher(bundle.index, Table(bundle.vectors), "auto").device, reserved) == ("cpu", [])
    with pytest.raises(InputError, match="faiss cannot use it"):
        Searcher(bundle.index, Table(bundle.vectors), "cuda")
