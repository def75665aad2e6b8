"""The C allocator's settings."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**31 - 1


@cache
def keep_freed_memory() -> None:
    """glibc would hand back the memory of every pass, and faulting it in again takes a tenth of a detector's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_MAX, 0)
