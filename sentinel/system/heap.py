"""Tunes the C library's heap, for processes that read gigabytes."""

from contextlib import suppress

_KEPT = 16 << 20


def keep_freed_memory() -> None:
    """glibc hands each freed body back to the kernel and faults it in again, until it has seen a larger block freed.

    See M_MMAP_THRESHOLD in mallopt(3). The block is never touched.
    """
    bytes(_KEPT)


def give_back_freed_memory() -> None:
    """glibc keeps what was freed in the middle of its heap. See malloc_trim(3)."""
    import ctypes

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
