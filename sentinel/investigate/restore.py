"""Gives back every generation of every file, byte for byte. It needs the ledger alone."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import FileHistory, Gap, Hole, StreamBytes
from sentinel.model.text import counted, to_bytes
from sentinel.model.views import Piece
from sentinel.system import sparse_files

OUTSIDE = "outside-home"
_MAX_NAME = 255
_FOLDER = os.O_RDONLY | os.O_DIRECTORY


@dataclass(frozen=True)
class Restored:
    files: int
    generations: int
    bytes: int
    missing_bytes: int = 0  # of those, the ones that were erased or never kept


def pieces(ledger: Reader, streams: Collection[bytes] | None) -> Iterator[Piece]:
    """A damaged generation ends early, and is reported once all the others have been given."""
    damaged: list[Tampered] = []
    # Where two files have had one name, the one that has it now is served first, and so keeps it.
    for history in sorted(ledger.files(), key=lambda history: history.present)[::-1]:
        if streams is not None and history.stream not in streams:
            continue
        for generation in range(len(history.generations), 0, -1):
            try:
                yield from pieces_of(history, generation, ledger)
            except Tampered as error:
                damaged.append(error)
    if damaged:
        raise Tampered(
            f"{counted(len(damaged), 'generation')} could not be restored whole; the rest were. {damaged[0]}"
        )


def pieces_of(history: FileHistory, generation: int, source: StreamBytes) -> Iterator[Piece]:
    piece, offset = partial(Piece, history.location.path, generation, generation == len(history.generations)), 0
    for data in history.read(source, generation) if history.generations[generation - 1].size else (b"",):
        if isinstance(data, Gap):
            yield piece(offset, b"", zeros=len(data))
        else:
            yield piece(offset, bytes(data), hole=isinstance(data, Hole))
        offset += len(data)


def write(found: Iterable[Piece], folder: Path) -> Restored:
    """The last generation gets the file's own name, and each earlier one that name with `.generation-N` added."""
    files = generations = size = missing = 0
    try:
        if folder.exists() and any(folder.iterdir()):
            raise SentinelError(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")
        with ExitStack() as current:
            for piece in found:
                if piece.offset == 0:
                    current.close()
                    file = current.enter_context(_create(folder, piece))
                    files, generations = files + piece.latest, generations + 1
                sparse_files.write(file, [Gap(piece.zeros) if piece.zeros else piece.data])
                size += piece.zeros + len(piece.data)
                missing += len(piece.data) if piece.hole else 0
    except OSError as error:
        raise SentinelError(f"Cannot write to {folder}: {error.strerror}.") from None
    return Restored(files, generations, size, missing)


def _create(folder: Path, piece: Piece) -> BinaryIO:
    """Creates a piece's file, one folder at a time, since the whole path may be longer than the system allows."""
    parts = [part for part in to_bytes(piece.path).split(b"/") if part not in (b"", b".", b"..")]
    *above, name = [OUTSIDE.encode(), *parts] if piece.path.startswith("/") else parts
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        cleanup.callback(os.close, parent := os.open(folder, _FOLDER))
        for part in above:
            cleanup.callback(os.close, parent := _first_free(partial(_enter, parent), part, ""))
        create = partial(os.open, flags=os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode=0o600, dir_fd=parent)
        return open(_first_free(create, name, "" if piece.latest else f".generation-{piece.generation}"), "wb")


def _enter(parent: int, name: bytes) -> int:
    with suppress(FileExistsError):  # an earlier file made it
        os.mkdir(name, 0o700, dir_fd=parent)
    return os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)


def _first_free(take: Callable[[bytes], int], name: bytes, suffix: str) -> int:
    """Opens `name`, adding a number if that is taken: two files, or a file and a folder, may have had one name."""
    number = 1
    while True:
        ending = (suffix + (f".{number}" if number > 1 else "")).encode()
        try:
            return take(name[: _MAX_NAME - len(ending)] + ending)
        except (FileExistsError, NotADirectoryError):
            number += 1
