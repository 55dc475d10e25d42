"""The mask files that keep erased text from being sealed again: how they are written, loaded and removed."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import zstandard

from sentinel.agents import framing
from sentinel.ledger.reader import Reader
from sentinel.mirror.erased_text import Mask, Proof, is_document
from sentinel.mirror.follower import Mirror
from sentinel.model.clock import DAY
from sentinel.model.entries import MAX_BODY
from sentinel.model.files import FileHistory, Hole, Range, merged_ranges, ranges_without
from sentinel.model.runs import Limits
from sentinel.system.safe_files import write_durably

FOLDER = "masks"
_FILLER = re.compile(rb"\*{4}|^ +$", re.MULTILINE)


def add_file(mask: Mask, ledger: Reader, history: FileHistory, erased: Iterable[Range]) -> Iterator[bytes]:
    """Note what the file holds in those ranges of its stream, and yield those bytes."""
    mask.streams.add(history.stream)
    if mask.names is not None:
        mask.names.add(history.location.path)  # it need not hold the session's id, and is no fork
    position, erased = 0, merged_ranges(erased)
    for own in history.generations[-1].ranges:
        for start, length in ranges_without([own], ranges_without([own], erased)):
            for chunk in ledger.stream_bytes(history.stream, start, length):
                if not isinstance(chunk, Hole):
                    place = (start, len(chunk))
                    mask.proofs.append(Proof(history.stream, position + start - own[0], place, mask.digest(chunk)))
                    yield chunk
                start += len(chunk)
        position += own[1]


def add_records(mask: Mask, chunks: Iterator[bytes], path: str) -> None:
    """Adds to the mask every record of a whole file, which is given in chunks and may be compressed."""
    first = next(chunks, b"")
    whole = (chunk for part in ([first], chunks) for chunk in part)
    pending = bytearray()
    for chunk in framing.decompressed(whole, Limits()) if first.startswith(zstandard.FRAME_HEADER) else whole:
        pending += chunk
        if len(pending) > Limits().record_bytes or (len(pending) > MAX_BODY and not is_document(path)):
            end = pending.rfind(b"\n") + 1 or (len(pending) if len(pending) > Limits().record_bytes else 0)
            mask.add_records(bytes(pending[:end]), path)
            del pending[:end]
    mask.add_records(bytes(pending), path)


def save(store: Path, mask: Mask) -> None:
    (store / FOLDER).mkdir(mode=0o700, exist_ok=True)
    write_durably(_path(store, mask), msgspec.msgpack.encode(mask), 0o600)


def delete(store: Path, mask: Mask) -> None:
    _path(store, mask).unlink(missing_ok=True)


class MaskFiles:
    """Hands the mirror the masks that are in force."""

    def __init__(self, store: Path, ledger: Reader, mirror: Mirror) -> None:
        self._store, self._ledger, self._mirror = store, ledger, mirror
        self._loaded: dict[str, Mask] = {}
        self._saved: dict[bytes, int] = {}  # how many streams each one's file lists, by its key
        self._state = (0, 0)

    def refresh(self) -> None:
        try:
            state = (os.stat(self._store / FOLDER).st_mtime_ns, self._ledger.last_erasure())
            if state != self._state:
                self._load()
                self._state = state
        except OSError:
            return  # there are none, or the next step tries again
        for mask in self._mirror.masks:
            if len(mask.streams) != self._saved[mask.key]:
                self._save(mask)

    def forget_unneeded(self, now: int) -> None:
        """Deletes each mask whose text no file has held for a day. Until then an agent may have the text in memory."""
        present = {stream: each.history for stream, each in self._mirror.present().items()} if self._loaded else {}
        for mask in self._loaded.values():
            held = self._is_in_force(mask) and any(self._may_hold(present[s]) for s in mask.streams & present.keys())
            since = None if held else mask.unseen_since or now
            if since is not None and now - since > DAY:
                delete(self._store, mask)
            elif since != mask.unseen_since:
                mask.unseen_since = since
                self._save(mask)
        self.refresh()

    def _load(self) -> None:
        known, self._loaded = self._loaded, {}
        for path in sorted((self._store / FOLDER).glob("*.mask")):
            with suppress(msgspec.DecodeError):  # a damaged one hides nothing
                mask = known.get(path.name) or msgspec.msgpack.decode(path.read_bytes(), type=Mask)
                self._loaded[path.name] = mask
                self._saved.setdefault(mask.key, len(mask.streams))
        self._mirror.masks[:] = filter(self._is_in_force, self._loaded.values())

    def _save(self, mask: Mask) -> None:
        self._saved[mask.key] = len(mask.streams)
        with suppress(OSError):  # on a full disk it stays as it was, and the next change tries again
            save(self._store, mask)

    def _is_in_force(self, mask: Mask) -> bool:
        return self._ledger.erasures.of(mask.entry) is not None

    def _may_hold(self, history: FileHistory) -> bool:
        chunks = history.read(self._ledger, len(history.generations))
        return any(isinstance(c, Hole) or c.startswith(zstandard.FRAME_HEADER) or _FILLER.search(c) for c in chunks)


def _path(store: Path, mask: Mask) -> Path:
    return store / FOLDER / f"{mask.digest().hex()}.mask"
