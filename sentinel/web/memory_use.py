"""Keeps the server as small as its largest page, where it would otherwise grow with each of its threads."""

import ctypes
import gc

_M_ARENA_MAX = -8  # mallopt(3)


def keep_small() -> None:
    """Call it before any thread starts. glibc gives each a heap of its own, which keeps what the thread has freed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
    gc.freeze()
    gc.set_threshold(5000)


def give_back() -> None:
    """After a page has been sent. What it left in cycles, or amid the heap, would add to the next one's."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
