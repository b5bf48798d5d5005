"""Preparing this machine for training."""

import ctypes
import platform

import torch

from intently.contract.errors import InputError
from intently.contract.settings import Device

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_machine(asked: Device, seed: int) -> torch.device:
    """Seed torch, tune the allocator, and choose the device."""
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "CUDA was asked for, but PyTorch cannot use it here. On a machine with an NVIDIA GPU, "
            "install PyTorch's CUDA build; otherwise use --device cpu."
        )
    torch.manual_seed(seed)
    # glibc would hand each large tensor back to the kernel, and the next would pay for its pages.
    if platform.libc_ver()[0] == "glibc":
        for option in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(option, 2**30)
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")
