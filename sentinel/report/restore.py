"""Gives back every generation of every file, byte for byte. It needs the ledger alone."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.text import counted, to_bytes
from sentinel.model.views import Piece

OUTSIDE = "outside-home"
_MAX_NAME = 255


@dataclass(frozen=True)
class Restored:
    files: int
    generations: int
    bytes: int


def pieces(ledger: Reader, streams: Collection[bytes] | None) -> Iterator[Piece]:
    """A damaged generation ends early, and is reported once all the others have been given."""
    damaged: list[Tampered] = []
    # Where two files have had one name, the one that has it now is served first, and so keeps it.
    for history in sorted(ledger.files(), key=lambda history: history.present)[::-1]:
        if streams is not None and history.stream not in streams:
            continue
        last = len(history.generations)
        for generation in range(last, 0, -1):
            offset = 0
            try:
                for data in history.read(ledger, generation) if history.generations[generation - 1].size else (b"",):
                    yield Piece(history.location.path, generation, generation == last, offset, data)
                    offset += len(data)
            except Tampered as error:
                damaged.append(error)
    if damaged:
        raise Tampered(
            f"{counted(len(damaged), 'generation')} could not be restored whole; the rest were. {damaged[0]}"
        )


def write(found: Iterable[Piece], folder: Path) -> Restored:
    """The last generation gets the file's own name, and each earlier one that name with `.generation-N` added."""
    files = generations = size = 0
    try:
        if folder.exists() and any(folder.iterdir()):
            raise SentinelError(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")
        with ExitStack() as current:
            for piece in found:
                if piece.offset == 0:
                    current.close()
                    file = current.enter_context(_create(folder, piece))
                    files, generations = files + piece.latest, generations + 1
                size += file.write(piece.data)
    except OSError as error:
        raise SentinelError(f"Cannot write to {error.filename or folder}: {error.strerror}.") from None
    return Restored(files, generations, size)


def _create(folder: Path, piece: Piece) -> BinaryIO:
    parts = [part for part in to_bytes(piece.path).split(b"/") if part not in (b"", b".", b"..")]
    *above, name = [OUTSIDE.encode(), *parts] if piece.path.startswith("/") else parts
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for part in above:
        # A name may have been a file at one time and a folder at another.
        folder = next(path for path in _names(folder, part, "") if path.is_dir() or not path.exists())
        folder.mkdir(mode=0o700, exist_ok=True)
    suffix = "" if piece.latest else f".generation-{piece.generation}"
    path = next(path for path in _names(folder, name, suffix) if not path.exists())
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def _names(folder: Path, name: bytes, suffix: str) -> Iterator[Path]:
    for number in count(1):
        ending = (suffix + (f".{number}" if number > 1 else "")).encode()
        yield folder / os.fsdecode(name[: _MAX_NAME - len(ending)] + ending)
