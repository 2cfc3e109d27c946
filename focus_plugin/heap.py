"""Letting one batch on a CPU reuse the memory of the last.

glibc hands every large freed tensor back to the kernel, which must then clear new pages for the
next. Other C libraries are left as they are.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == 'glibc' else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_NEVER, _DEFAULT_MMAP_MAX = -1, 65536
# mallopt ends glibc's own tuning of its thresholds, so leave them where that would end.
_TUNED_MMAP_THRESHOLD = 32 * 2**20


def keep_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _NEVER)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _TUNED_MMAP_THRESHOLD)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _TUNED_MMAP_THRESHOLD)
        _GLIBC.malloc_trim(0)


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    keep_freed_memory()
    try:
        yield
    finally:
        return_freed_memory()
