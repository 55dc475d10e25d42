"""One sealed file, and the steps that bring its stream up to date with an open descriptor.

The steps are generators. Each yields the number of bytes that it handled, so that a huge file can be set aside
while live ones are served.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import Literal

from sentinel.mirror.erased_text import Mask
from sentinel.mirror.masked_file import MaskedFile, masked_lines
from sentinel.mirror.roots import Item
from sentinel.mirror.shared_ranges import Donor, first_difference
from sentinel.model.clock import SECOND
from sentinel.model.entries import MAX_BODY, Draft, Kind, draft, new_stream
from sentinel.model.files import (
    NULS,
    Begun,
    Copied,
    FileHistory,
    FileRecord,
    Fingerprint,
    Found,
    Gap,
    Hole,
    Masked,
    Range,
    Resumed,
    Seen,
    StreamBytes,
    Zeros,
)
from sentinel.system import sparse_files

Steps = Iterator[int]
Why = Literal["cut", "edited", "replaced", "recreated"]

_TAIL = 4096
# A file that was written live has a body for each append. With a step for each, it would wait out an import.
_STEP_BYTES, _STEP_BODIES = 256 << 10, 64
_COPY_BYTES = 8 << 20
_DONOR_TIME = 2 * SECOND  # an in-place rewrite shows as a cut, and a moment later as growth
# What reading a line, and a small entry, costs the index: in bytes of a long line.
_LINE_WEIGHT, _ENTRY_WEIGHT = 256, 4096
_STRIDE = 61  # counting every line end would slow sealing by a quarter


class Outbox:
    """The drafts that are not in the ledger yet, which can be read back together with those that are."""

    def __init__(self, sealed: StreamBytes) -> None:
        self._sealed = sealed
        self._drafts: list[Draft] = []
        self._data: dict[bytes, list[tuple[int, bytes]]] = {}
        self._last_taken: set[int] = set()  # the identities of those bodies
        self.size = 0
        self.masks: list[Mask] = []  # of the text that may not go out
        self.expired_masks: Callable[[FileHistory], list[Mask]] = lambda _: []
        self.weight = 0  # of all that was ever added

    def add(self, item: Draft) -> None:
        self._drafts.append(item)
        self.size += len(item.body)
        self.weight += _ENTRY_WEIGHT + len(item.body) + item.body[::_STRIDE].count(b"\n") * _STRIDE * _LINE_WEIGHT

    def add_data(self, stream: bytes, offset: int, body: bytes) -> None:
        self.add(Draft(Kind.DATA, body, stream))
        self._data.setdefault(stream, []).append((offset, body))

    def take(self) -> list[Draft]:
        drafts, self._drafts, self.size = self._drafts, [], 0
        self._last_taken = {id(item.body) for item in drafts}
        return drafts

    def forget(self) -> None:
        """Frees the bodies of the drafts that were taken. Call it once they are in the ledger."""
        if not self._drafts:
            self._data = {}

    def forget_all_but_last(self) -> None:
        """Like `forget`, but keeps the bodies from the last `take`, which are not in the ledger yet."""
        for parts in self._data.values() if not self._drafts else ():
            while parts and id(parts[0][1]) not in self._last_taken:
                del parts[0]

    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]:
        end = offset + length
        waiting = list(self._data.get(stream, ()))
        sealed_end = min(end, waiting[0][0]) if waiting else end
        if offset < sealed_end:
            yield from self._sealed.stream_bytes(stream, offset, sealed_end - offset)
        for start, body in waiting:
            if start < end and offset < start + len(body):
                yield body[max(offset - start, 0) : end - start]


class Tracked:
    __slots__ = (
        "_donor",
        "_out",
        "_tail",
        "_unnoted",
        "begun",
        "checked",
        "grown",
        "history",
        "item",
        "looked",
        "missed",
    )

    def __init__(self, item: Item, history: FileHistory, out: Outbox) -> None:
        self.item, self.history = item, history
        self._out = out
        self._donor: tuple[int, int, int] | None = None  # generation, offset, until when
        self._tail = b""  # while it is live, the end of its last generation, which saves unpacking that at each append
        self._unnoted = False  # a generation has begun since the last look was sealed
        seen = history.seen
        current = seen is not None and seen.at == history.sealed and seen.fingerprint.size == history.size
        self.looked: Fingerprint | None = seen.fingerprint if seen else None  # as of the last look
        self.checked = bool(seen and current and not seen.racy)  # and every byte was then compared
        self.grown: int | None = seen.grown if seen and current else None
        self.begun = -math.inf  # when this process began its last generation
        self.missed = False  # its name was seen to be gone

    @classmethod
    def new(cls, item: Item, out: Outbox) -> "Tracked":
        tracked = cls(item, FileHistory(new_stream(), item.location), out)
        tracked.record(Found(0, item.location))
        return tracked

    @property
    def at(self) -> int:
        return self.history.sealed

    @property
    def generation(self) -> int:
        return len(self.history.generations)

    def record(self, record: FileRecord) -> None:
        self._out.add(draft(Kind.FILE, record, self.history.stream))
        self.history.apply(record)
        self._tail = b""
        if isinstance(record, Copied):
            self._out.weight += 2 * min(record.length, _COPY_BYTES)

    def note_seen(self, target: str | None) -> None:
        """Seal the state of the last look, so that the next start need not read the file again."""
        if self.looked and self.grown is not None and self.history.present:
            seen = Seen(self.at, self.looked, self.grown, not self.checked, target)
            if seen != self.history.seen or self._unnoted:  # a file that comes back with its folder looks the same
                self.record(seen)
                self._unnoted = False

    def ends_alike(self, descriptor: int) -> bool:
        """Whether the last sealed bytes are still in their place. An edit further up needs `compare`."""
        start, size = max(self.history.size - _TAIL, 0), self.history.size
        if masked := self._masked(descriptor):
            tail = self.history.read(self._out, self.generation, start)
            if masked.is_compressed or any(isinstance(chunk, Hole) for chunk in tail):
                return False  # only `compare` can tell
            return self._is_alike(descriptor, start, size)
        if (actual := os.pread(descriptor, size - start, start)) and actual == self._tail:
            return True
        is_alike = self._is_alike(descriptor, start, size)
        self._tail = actual if is_alike and len(actual) == size - start else b""
        return is_alike

    def begins_alike(self, descriptor: int) -> bool:
        if isinstance(next(self.history.read(self._out, self.generation, 0, 1), None), Hole):
            return self._looks_the_same(descriptor)  # an inode is soon given to another file
        return self._is_alike(descriptor, 0, _TAIL)

    def compare(
        self, descriptor: int, *, same_file: bool = True, step: int = _STEP_BODIES
    ) -> Generator[int, None, int | None]:
        """Returns where the file first differs from the last generation, or None if it still begins with all of it.

        `step` is the most bodies that it reads at a time.
        """
        if not (masked := self._masked(descriptor)):
            return (yield from self._compare(descriptor, same_file, None, step))
        yield from masked.settle()
        differs = yield from masked.first_changed_hole((yield from self._compare(descriptor, same_file, masked, step)))
        if differs is None and self.history.size in (0, os.fstat(descriptor).st_size):
            return None
        packed = yield from masked.recompressed()
        return differs if packed is None else None if self._is_a_start_of(packed) else 0

    def _masked(self, descriptor: int) -> MaskedFile | None:
        masks = [mask for mask in self._out.masks if mask.applies(self.history)]
        masks += self._out.expired_masks(self.history)
        return MaskedFile(descriptor, self.history, masks) if masks else None

    def _is_a_start_of(self, content: bytes) -> bool:
        size = self.history.size
        return size <= len(content) and content[:size] == b"".join(self.history.read(self._out, self.generation))

    def _compare(
        self, descriptor: int, same_file: bool, masked: MaskedFile | None, step: int
    ) -> Generator[int, None, int | None]:
        """Holes are compared by their length alone.

        One counts as unchanged if what follows it is in its place or, at the end, if this is the same file or one of
        the same size, as a copy is. Otherwise the difference begins with it, so that nothing new is lost.
        """
        offset, doubt, told = 0, None, 0
        for count, sealed in enumerate(self.history.read(self._out, self.generation), 1):
            if isinstance(sealed, Gap):
                if (alike := (yield from _count_nuls(descriptor, offset, offset + len(sealed)))) < len(sealed):
                    return offset + alike if alike or doubt is None else doubt
                doubt, told = None, told + len(sealed)
            elif isinstance(sealed, Hole) and not sealed.proof:
                doubt = offset if doubt is None else doubt
                if not os.pread(descriptor, 1, offset + len(sealed) - 1):
                    return doubt
            elif not _agrees(actual := _read_like(descriptor, offset, sealed, masked), sealed):
                alike = 0 if isinstance(sealed, Hole) else first_difference(actual, sealed)
                return offset + alike if alike or doubt is None else doubt
            else:
                doubt = None
            offset += len(sealed)
            if offset - told >= _STEP_BYTES or count % step == 0:
                yield offset - told
                told = offset
        return None if doubt is None or same_file or os.fstat(descriptor).st_size == offset else doubt

    def _is_alike(self, descriptor: int, offset: int, end: int) -> bool:
        for sealed in self.history.read(self._out, self.generation, offset, end):
            if not _agrees(_read_like(descriptor, offset, sealed, self._masked(descriptor)), sealed):
                return False
            offset += len(sealed)
        return True

    def _looks_the_same(self, descriptor: int) -> bool:
        """Whether size and mtime are as last seen, as they are after a move or a restore from a backup."""
        status, known = os.fstat(descriptor), self.looked
        return known is not None and (status.st_size, status.st_mtime_ns) == (known.size, known.mtime_ns)

    def begin(self, why: Why, common: int, now: int) -> Steps:
        """Start a generation with the first `common` bytes of the last one."""
        previous, self.begun = self.generation, time.monotonic()
        if self.history.size > common:
            self._donor = (previous, common, now + _DONOR_TIME)
        self.record(Begun(self.at, why))
        self._unnoted = True
        # In parts, since the index reads them again, and takes no other entry meanwhile.
        start = end = stored = 0
        for offset, length in self.history.generations[previous - 1].pieces(0, common):
            end, stored = end + length, stored + (0 if offset == NULS else length)
            while stored > _COPY_BYTES:
                stored -= _COPY_BYTES
                self._copy(previous, start, end - stored - start)
                start = end - stored
                yield _COPY_BYTES
        if start < common:
            self._copy(previous, start, common - start)

    def _copy(self, generation: int, offset: int, length: int) -> None:
        if self.history.growing != self.generation:  # a file that lost its name was read meanwhile
            self.record(Resumed(self.at, self.generation))
        self.record(Copied(self.at, generation, offset, length))

    def extend(self, descriptor: int, generation: int, now: int) -> Steps:
        """Seal what the descriptor holds beyond that generation's end, up to its present size."""
        grows = self.history.generations[generation - 1]
        if (masked := self._masked(descriptor)) and grows.size != os.fstat(descriptor).st_size:
            yield from masked.settle()
            if (packed := (yield from masked.recompressed())) is not None:
                if generation == self.history.growing == self.generation and self._is_a_start_of(packed):
                    for start in range(grows.size, len(packed), MAX_BODY):
                        self._add(body := packed[start : start + MAX_BODY], [(0, len(body))])
                        yield len(body)
                return
        end = os.fstat(descriptor).st_size
        donor = None
        if self._donor and grows.size < end and generation == self.generation:
            donor = yield from self._learn(*self._donor, now)
        while grows.size < end and (chunk := sparse_files.read(descriptor, grows.size, end)):
            if self.history.growing != generation:
                self.record(Resumed(self.at, generation))
            if isinstance(chunk, Gap):
                self.record(Zeros(self.at, len(chunk)))
                yield 0
                continue
            if donor and grows.size + len(chunk) < end:
                chunk = chunk[: chunk.rfind(b"\n") + 1 or None]
            start = grows.size
            chunk, places = masked.cover(start, chunk) if masked else (chunk, [])
            for step in donor.plan(chunk) if donor else (chunk,):
                if isinstance(step, bytes):
                    self._add(step, [(start + at - grows.size, length) for at, length in places])
                elif donor:
                    self.record(Copied(self.at, donor.generation, *step))
            if grows.size < end:
                yield len(chunk)

    def _add(self, body: bytes, masked: list[Range]) -> None:
        """Adds DATA, with a `Masked` record before each run of masked lines, so that the index knows them in time."""
        said = 0
        for start, length in masked_lines(body, masked):
            self._add_data(body[said:start])
            self.record(Masked(self.at, length))
            said = start
        self._add_data(body[said:])

    def _add_data(self, body: bytes) -> None:
        if body:
            self._out.add_data(self.history.stream, self.at, body)
            self.history.advance(self.at + len(body))
            if self._tail and self.history.growing == self.generation:
                self._tail = (self._tail + body[-_TAIL:])[-_TAIL:]

    def _learn(self, generation: int, start: int, until: int, now: int) -> Generator[int, None, Donor | None]:
        if now > until:
            self._donor = None
            return None
        donor = Donor(generation, start)
        for chunk in self.history.read(self._out, generation, start):
            if isinstance(chunk, Gap):
                donor.pass_over(len(chunk))
                continue
            donor.learn(chunk)
            yield len(chunk)
            if donor.full:
                break
        donor.learn(b"")
        return donor


def _count_nuls(descriptor: int, start: int, end: int) -> Generator[int, None, int]:
    """Counts the consecutive NULs in the file from `start` on, whether they are sparse holes or data."""
    count = 0
    for chunk in sparse_files.chunks(descriptor, start, end):
        count += (nuls := sparse_files.leading_nuls(chunk))
        if nuls < len(chunk):
            break
        yield 0 if isinstance(chunk, Gap) else nuls
    return count


def _read_like(descriptor: int, offset: int, sealed: bytes, masked: MaskedFile | None) -> bytes:
    actual = os.pread(descriptor, len(sealed), offset)
    return masked.like(offset, actual, sealed) if masked and not isinstance(sealed, Hole) else actual


def _agrees(actual: bytes, sealed: bytes) -> bool:
    if isinstance(sealed, Hole):
        return sealed.proof(actual) if sealed.proof else len(actual) == len(sealed)
    return actual == sealed
