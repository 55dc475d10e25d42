"""The C library, for the system calls that Python does not wrap."""

import ctypes
import os
from functools import cache


def call(name: str, *arguments: object) -> int:
    """Calls a C function, and raises OSError if it fails. An int is passed as a C int, so wrap any that is wider."""
    result: int = getattr(_library(), name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
