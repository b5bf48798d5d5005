"""Running ONNX graphs on a chosen device."""

import onnxruntime as ort

from intently.contract.errors import InputError
from intently.contract.settings import Device

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def open_graph(graph: bytes, device: Device) -> ort.InferenceSession:
    """A session on one thread: parallel work comes from workers, which must not spin on cores."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try_cuda = device != "cpu" and _CUDA in ort.get_available_providers()
    session = ort.InferenceSession(graph, options, providers=[_CUDA, _CPU] if try_cuda else [_CPU])
    # ONNX Runtime falls back to the CPU by itself when CUDA does not load.
    if device == "cuda" and device_of(session) != "cuda":
        raise InputError(
            "CUDA was asked for, but ONNX Runtime cannot use it here. On a machine with an NVIDIA "
            "GPU, install onnxruntime-gpu in place of onnxruntime; otherwise use --device cpu."
        )
    return session


def device_of(session: ort.InferenceSession) -> str:
    return "cuda" if _CUDA in session.get_providers() else "cpu"
