"""Preparing this machine for training."""

from functools import cache

import torch

from intently.contract.errors import InputError
from intently.contract.settings import Device
from intently.engine.allocator import keep_freed_memory
from intently_training import team


def prepare_machine(asked: Device, seed: int) -> torch.device:
    """Seed torch, tune the allocator, and choose the device."""
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "CUDA was asked for, but PyTorch cannot use it here. On a machine with an NVIDIA GPU, "
            "install PyTorch's CUDA build; otherwise use --device cpu."
        )
    torch.manual_seed(seed + team.rank())
    torch.backends.cuda.matmul.allow_tf32 = True
    keep_freed_memory()
    return team.own_gpu() if asked != "cpu" and torch.cuda.is_available() else torch.device("cpu")


@cache
def uses_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
