"""Making the C allocator reuse the memory of freed arrays."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h
_MAX_HEAP_ARRAY_BYTES = 32 << 20  # the most that glibc accepts
_MAX_IDLE_BYTES = 256 << 20


def reuse_freed_memory() -> None:
    """Keep some freed memory in this process, where glibc would return it to the system.

    Fitting and drawing make millions of short-lived arrays. The kernel must map and clear the pages of each one that is
    not reused. That doubles the time of a Dask worker, whose nanny tells glibc to keep only 64 kB.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_ARRAY_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MAX_IDLE_BYTES)
