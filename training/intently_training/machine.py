"""Preparing this machine for training."""

import torch

from intently.contract.errors import InputError
from intently.contract.settings import Device
from intently.engine.runtime import keep_freed_memory


def prepare_machine(asked: Device, seed: int) -> torch.device:
    """Seed torch, tune the allocator, and choose the device."""
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "CUDA was asked for, but PyTorch cannot use it here. On a machine with an NVIDIA GPU, "
            "install PyTorch's CUDA build; otherwise use --device cpu."
        )
    torch.manual_seed(seed)
    keep_freed_memory()
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")
