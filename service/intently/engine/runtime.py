"""Running models: ONNX graphs on a chosen device, and the allocator that their arrays use."""

import ctypes
import platform
from collections.abc import Mapping
from functools import cache
from typing import Any

import onnxruntime as ort

from intently.contract.errors import InputError
from intently.contract.settings import Device

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Graph:
    """Runs on one thread: parallel work comes from workers, which must not spin on cores."""

    def __init__(self, graph: bytes, device: Device) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try_cuda = device != "cpu" and _CUDA in ort.get_available_providers()
        self._session = ort.InferenceSession(graph, options, [_CUDA, _CPU] if try_cuda else [_CPU])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]
        # ONNX Runtime falls back to the CPU by itself when CUDA does not load.
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" != self.device:
            raise InputError(
                "CUDA was asked for, but ONNX Runtime cannot use it here. With an NVIDIA GPU, "
                "install onnxruntime-gpu in place of onnxruntime; otherwise use --device cpu."
            )

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        """Inputs that the graph has no use for are left out."""
        return self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})


@cache
def keep_freed_memory() -> None:
    """Else glibc hands each large array back to the kernel, and the next pays for its pages."""
    if platform.libc_ver()[0] == "glibc":
        for option in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(option, 2**28)
