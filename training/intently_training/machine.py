"""Preparing this machine for training."""

import ctypes
import platform

import torch

from intently.contract.errors import InputError
from intently.contract.settings import Device

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def training_device(asked: Device) -> torch.device:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "CUDA was asked for, but PyTorch cannot use it here. On a machine with an NVIDIA GPU, "
            "install PyTorch's CUDA build; otherwise use --device cpu."
        )
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, so the next pays for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        for option in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(option, 2**30)
