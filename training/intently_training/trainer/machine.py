"""Preparing this machine for training."""

import sys
from functools import cache

import torch

from intently.config.settings import Device
from intently.errors import InputError
from intently.util.allocator import keep_freed_memory
from intently_training.trainer import distributed


def prepare_machine(requested: Device, seed: int) -> torch.device:
    """Seed torch, tune the allocator, and choose the device."""
    device = _device(requested)
    torch.manual_seed(seed + distributed.rank())
    torch.backends.cuda.matmul.allow_tf32 = True
    keep_freed_memory()
    return device


def _device(requested: Device) -> torch.device:
    if requested != "cpu" and torch.cuda.is_available():
        gpu = distributed.local_gpu()
        if not (fault := _smoke_test(gpu)):
            return gpu
        problem = f"PyTorch cannot run on this GPU ({fault}). docs/install.md lists the cards"
        # Distributed processes must agree on a kind of device, so none falls back alone.
        if requested == "cuda" or distributed.world_size() > 1:
            raise InputError(f"{problem}. Use one of those, or --device cpu.")
        print(f"{problem}. Training on the CPU.", file=sys.stderr)
    elif requested == "cuda":
        raise InputError(
            "CUDA was asked for, but PyTorch cannot use it here. On a machine with an NVIDIA GPU, "
            "install PyTorch's CUDA build; otherwise use --device cpu."
        )
    return torch.device("cpu")


def _smoke_test(gpu: torch.device) -> str:
    """The error from a small matrix product on the GPU, or "". `is_available` is true even of a
    card that this build has no kernels for, and a kernel's fault shows only when its result is
    read."""
    try:
        matrix = torch.ones(8, 8, device=gpu)
        (matrix @ matrix).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return ""


@cache
def uses_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
