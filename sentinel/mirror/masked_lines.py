"""Gives the mirror a file with some of its lines masked, to compare and seal in the place of the file itself."""

import os
import tempfile
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from pathlib import Path

from sentinel.mirror.opening import Unreadable
from sentinel.mirror.roots import Mask

_MAX_SIZE = 256 << 20
_LINES_A_TURN = 1000


def masked(
    mask: Mask, descriptor: int, sealed: Iterable[bytes], scratch: Path, cleanup: ExitStack
) -> Generator[int, None, int]:
    """The descriptor of a private file, which `cleanup` removes. `sealed` is the last generation."""
    if (size := os.fstat(descriptor).st_size) > _MAX_SIZE:
        raise Unreadable(f"excluded projects' lines cannot be left out of a file over {_MAX_SIZE >> 20} MiB")
    file = cleanup.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
    for count, line in enumerate(mask(os.pread(descriptor, size, 0), b"".join(sealed)), 1):
        file.write(line)
        if count % _LINES_A_TURN == 0:
            yield 0
    file.flush()
    return file.fileno()
