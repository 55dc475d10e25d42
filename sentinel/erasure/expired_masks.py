"""Masks for expired files that are still on disk, so that a rewrite or a compression does not seal them again.

A store can have thousands and few are ever needed. So each has a file of its own, which is read only on demand.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from sentinel.erasure import masks, reserve
from sentinel.index.files import place_of
from sentinel.ledger.reader import Reader
from sentinel.mirror.erased_text import Mask, stem_of
from sentinel.model.files import FileHistory
from sentinel.system.safe_files import write_durably

FOLDER = f"{masks.FOLDER}/expired"
_ROOM, _LOADED = 64 << 20, 16


class _Name(NamedTuple):
    file: str  # the same after a move or a compression
    generation: str  # the one that expired
    entry: str  # the last of its entries that went

    def path(self, store: Path) -> Path:
        return store / FOLDER / "-".join(self)


def save(store: Path, ledger: Reader, streams: Collection[bytes]) -> None:
    """Saves masks for the files that are about to expire, unless the disk is so full that it needs the room."""
    for history in (each for each in ledger.files() if each.present and each.stream in streams):
        kept = [part.number for part in ledger.parts(history.stream) if not ledger.erasures.of(part.number)]
        if not kept or reserve.is_short(store, _ROOM):
            continue
        path = _Name(_file(history), _generation(history), str(max(kept))).path(store)
        if not path.exists():
            mask = Mask(max(kept), None)
            masks.add_records(mask, masks.add_file(mask, ledger, history, [(0, history.sealed)]), history.location.path)
            (store / masks.FOLDER).mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_durably(path, msgspec.msgpack.encode(mask), 0o600)


class ExpiredMasks:
    def __init__(self, store: Path, ledger: Reader) -> None:
        self._store, self._ledger = store, ledger
        self._names: dict[str, list[_Name]] = {}
        self._load = lru_cache(_LOADED)(self._read)
        self.refresh()

    def refresh(self) -> None:
        self._names = defaultdict(list)
        with suppress(FileNotFoundError):
            for parts in (each.split("-") for each in os.listdir(self._store / FOLDER)):
                if len(parts) == len(_Name._fields) and parts[-1].isdecimal():
                    self._names[parts[0]].append(_Name(*parts))

    def of(self, history: FileHistory) -> list[Mask]:
        """Returns the masks for a file. Text appended to the very file that expired is new, even if it is a repeat.

        For that file, the mask only tells whether the holes still hold what expired.
        """
        found = []
        for name in self._names.get(_file(history), []) if self._names else []:
            if self._ledger.erasures.of(int(name.entry)) and (mask := self._load(name)):
                is_same = name.generation == _generation(history)
                found.append(Mask(mask.entry, None, mask.key, proofs=mask.proofs) if is_same else mask)
        return found

    def forget_unneeded(self, present: Iterable[FileHistory]) -> None:
        for file in self._names.keys() - set(map(_file, present)) if self._names else ():
            for name in self._names.pop(file):
                name.path(self._store).unlink(missing_ok=True)

    def _read(self, name: _Name) -> Mask | None:
        with suppress(OSError, msgspec.DecodeError):  # a damaged one hides nothing
            return msgspec.msgpack.decode(name.path(self._store).read_bytes(), type=Mask)
        return None


def _file(history: FileHistory) -> str:
    location = history.location
    key = location.agent, place_of(location).session or location.path, stem_of(location.path)
    return sha256(repr(key).encode()).hexdigest()[:32]


def _generation(history: FileHistory) -> str:
    return f"{history.stream.hex()}.{len(history.generations)}"
