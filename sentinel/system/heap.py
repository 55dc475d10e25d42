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
    """Returns to the system the freed memory that glibc keeps in the middle of its heap. See malloc_trim(3)."""
    import ctypes

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def share_one_heap() -> None:
    """Makes all threads share one glibc heap, so that each does not hoard freed memory. Call it before any starts."""
    import ctypes

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
