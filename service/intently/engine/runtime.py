"""Running ONNX graphs on a chosen device."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import numpy as np
import onnxruntime as ort

from intently.config.settings import Device
from intently.errors import InputError

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_DTYPES: Final = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}

log = logging.getLogger(__name__)


class Graph:
    """Runs on one thread: parallel work comes from workers, which must not spin on cores."""

    def __init__(self, graph: bytes, device: Device) -> None:
        if device != "cpu" and _CUDA in ort.get_available_providers():
            with suppress(Exception):  # Those that pip installed; the system's may do as well.
                ort.preload_dlls()
            try:
                self._open(graph, [(_CUDA, {"use_tf32": 0}), _CPU])  # To agree with the CPU.
                self._try_out()
            except Exception as error:  # ONNX Runtime's errors share no base class.
                log.warning("ONNX Runtime cannot use the GPU: %s", error)
                self._open(graph, [_CPU])
        else:
            self._open(graph, [_CPU])
        if device == "cuda" != self.device:
            raise no_cuda("ONNX Runtime")

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        """The graph's one output. Inputs that it has no use for are left out."""
        if self.device == "cuda":
            return self.bound(inputs)
        return self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})[0]

    def bound(self, inputs: Mapping[str, Any]) -> Any:
        """By IO binding, which copies each input straight to the device that reads it."""
        binding = self._session.io_binding()
        arrays = {name: np.ascontiguousarray(inputs[name]) for name in self._inputs}
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(*self._outputs, self.device)
        self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    def _open(self, graph: bytes, providers: list[Any]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It is kept for each shape, and ours seldom repeat.
        self._session = ort.InferenceSession(graph, options, providers)
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]
        # ONNX Runtime falls back to the CPU by itself when CUDA does not load.
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"

    def _try_out(self) -> None:
        """A session opens on a card that the build has no kernels for. Only a run fails."""
        inputs: dict[str, Any] = {}
        for node in self._session.get_inputs():
            shape = [size if isinstance(size, int) else 2 for size in node.shape]
            inputs[node.name] = np.ones(shape, _DTYPES[node.type])
        self(inputs)


def no_cuda(library: str) -> InputError:
    return InputError(
        f"CUDA was asked for, but {library} cannot use it here. With an NVIDIA GPU, run "
        "`sh scripts/gpu.sh` in intently's checkout for the GPU builds, and see "
        "docs/install.md for the cards that they support; otherwise use --device cpu."
    )
