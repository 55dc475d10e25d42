"""Tunes memory management for processes that read gigabytes and then end."""

_KEPT = 16 << 20


def keep_freed_memory() -> None:
    """glibc hands each freed body back to the kernel and faults it in again, until it has seen a larger block freed.

    See M_MMAP_THRESHOLD in mallopt(3). The block is never touched.
    """
    bytes(_KEPT)
