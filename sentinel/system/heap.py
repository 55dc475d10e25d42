"""Tunes the C library's heap, for processes that read gigabytes or run for long."""

from contextlib import suppress

_KEPT = 16 << 20
_M_ARENA_MAX = -8  # mallopt(3)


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


def share_one_heap() -> None:
    """Call it before any thread starts. glibc gives each thread a heap of its own, which keeps what that has freed."""
    import ctypes

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
