"""Exact search on a GPU with faiss, which is quick enough for millions of items."""

import logging
import subprocess
import sys
import threading
from functools import cache
from typing import Any, Final

import faiss

from intently.util.arrays import Floats, Ints

_SCRATCH_BYTES: Final = 2**29
"""What faiss gives itself on its smallest cards. On large ones it would take 1.5 GiB."""
_ROWS_AT_ONCE: Final = 2**18
_TRIAL_SECONDS: Final = 120
"""The driver may first compile kernels for a card that is newer than the build."""
_TRIAL: Final = """
import faiss, numpy
vectors = numpy.eye(8, dtype="float32")
index = faiss.GpuIndexFlatIP(resources := faiss.StandardGpuResources(), 8)
index.add(vectors)
assert index.search(vectors, 2)[1][:, 0].tolist() == list(range(8)), "a search gave wrong results"
"""

_faiss: Any = faiss  # Only the GPU build has the classes used here.
_lock = threading.RLock()
"""faiss's GPU resources are for one thread at a time, and a model loads beside the live one."""

log = logging.getLogger(__name__)


class GpuIndex:
    def __init__(self, vectors: Floats) -> None:
        with _lock:
            self._index = _faiss.GpuIndexFlatIP(_resources(), vectors.shape[1])
        for first in range(0, len(vectors), _ROWS_AT_ONCE):
            with _lock:
                self._index.add(vectors[first : first + _ROWS_AT_ONCE])

    def search(self, queries: Floats, depth: int) -> tuple[Floats, Ints]:
        with _lock:
            scores, rows = self._index.search(queries, depth)
        return scores, rows

    def __del__(self) -> None:
        with _lock:  # Freeing its memory uses the resources too.
            self._index = None


def gpu_index(vectors: Floats) -> GpuIndex | None:
    """None without faiss-gpu, a card that it can run on, or room there."""
    if not faiss.get_num_gpus():
        return None
    if not (fault := _trial_fault()):
        try:
            return GpuIndex(vectors)
        except RuntimeError as error:
            fault = str(error)
    log.warning("faiss cannot use the GPU: %s", fault)
    return None


@cache
def _resources() -> Any:
    """One set for all of a process's engines, since each set reserves its scratch memory."""
    resources = _faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    return resources


@cache
def _trial_fault() -> str:
    """Search in a child process: on a card that it has no kernels for, faiss aborts."""
    command = [sys.executable, "-P", "-c", _TRIAL]
    try:
        trial = subprocess.run(command, capture_output=True, text=True, timeout=_TRIAL_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if not trial.returncode:
        return ""
    return trial.stderr.strip().rpartition("\n")[2] or f"a trial ended with {trial.returncode}"
