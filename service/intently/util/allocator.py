"""Tuning the C allocator for large, short-lived arrays."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory() -> None:
    """Raise glibc's trim and mmap thresholds, to round values. By default it returns each large
    array to the kernel, and the next array pays for the page faults."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**26)
