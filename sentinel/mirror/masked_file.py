"""An open file as the mirror may seal it, with filler of the same length in the place of text that must stay out.

Erased text is masked as it is read, and whether a place was masked is never a change. An excluded project's lines are
masked in a copy of the whole file, since a line may be let in later, and that must be sealed as a change.
"""

import io
import os
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import zstandard

from sentinel.mirror.erased_text import Mask, is_document
from sentinel.mirror.opening import Unreadable
from sentinel.mirror.roots import LineFilter
from sentinel.model.entries import MAX_BODY
from sentinel.model.files import FileHistory, Range, merged_ranges
from sentinel.model.runs import Limits

_LOOK = 64 << 10
_WRITING_SECONDS, _LONGEST_WAIT = 0.02, 0.5
_LIMITS = Limits()
_MAX_COPY = 256 << 20
_LINES_A_TURN = 1000


class MaskedFile:
    """Masks erased text in an open file, for the length of one comparison or one read of new bytes."""

    def __init__(self, descriptor: int, history: FileHistory, masks: Sequence[Mask]) -> None:
        self._descriptor, self._history, self._masks = descriptor, history, masks
        self._path = history.location.path
        self._by_line = any(mask.lines or mask.strings for mask in masks)
        self._margin = max(mask.longest for mask in masks)
        self._start, self._text, self._covered = 0, b"", b""
        self._places: list[Range] = []

    @property
    def is_compressed(self) -> bool:
        return os.pread(self._descriptor, 4, 0) == zstandard.FRAME_HEADER

    def settle(self) -> Iterator[int]:
        """Waits briefly for a write in progress to end, since half of a secret or a line would not be recognised."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while time.monotonic() < deadline:
            status = os.fstat(self._descriptor)
            torn = os.pread(self._descriptor, 1, max(status.st_size - 1, 0)) not in (b"", b"\n")
            if not torn or not 0 <= time.time() - status.st_mtime < _WRITING_SECONDS:
                return
            yield 0

    def cover(self, offset: int, raw: bytes) -> tuple[bytes, list[Range]]:
        """Returns `raw`, read at `offset`, with erased text masked, and the masked ranges within it."""
        end = offset + len(raw)
        before, after = self._before(offset), self._after(end)
        start, text = offset - len(before), before + raw + after
        if (start, text) != (self._start, self._text):  # a long line or a document is the same for each of its chunks
            self._start, self._text = start, text
            self._covered, self._places = self._apply(text)
        low, high = len(before), len(before) + len(raw)
        within = ((max(at, low), min(at + length, high)) for at, length in self._places)
        return self._covered[low:high], [(first - low, last - first) for first, last in within if first < last]

    def like(self, offset: int, raw: bytes, sealed: bytes) -> bytes:
        """The file's bytes, masked wherever the sealed ones are. Text that was sealed before its mask is no change."""
        if raw == sealed:
            return raw
        covered, places = self.cover(offset, raw)
        if covered == sealed:
            return covered
        result = bytearray(raw)
        for start, length in places:
            for at in range(start, min(start + length, len(sealed))):
                result[at] = covered[at] if covered[at] == sealed[at] else raw[at]
        return bytes(result)

    def first_changed_hole(self, before: int | None) -> Generator[int, None, int | None]:
        """The offset of the first hole that no longer holds what was erased there, or else `before`."""
        generation = self._history.generations[-1]
        for mask in self._masks:
            for proof in mask.proofs:
                start, length = proof.offset, proof.place[1]
                earlier = proof.stream == self._history.stream and (before is None or start < before)
                if earlier and generation.slice(start, start + length) == [proof.place]:
                    if mask.digest(os.pread(self._descriptor, length, start)) != proof.digest:
                        before = start
                    yield length
        return before

    def recompressed(self) -> Generator[int, None, bytes | None]:
        """Returns a zstd file repacked with its erased text masked. None if it has none, or is not readable zstd."""
        if not self.is_compressed:
            return None
        packer, packed, found, total = zstandard.ZstdCompressor().compressobj(), io.BytesIO(), False, 0
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            try:
                for block in _blocks(file):
                    covered, places = self._apply(block)
                    found, total = found or bool(places), total + len(block)
                    packed.write(packer.compress(covered))
                    if total > _LIMITS.decompressed_bytes:
                        return None
                    yield len(block)
            except zstandard.ZstdError:
                return None  # its bytes are evidence all the same
        return packed.getvalue() + packer.flush() if found else None

    def _apply(self, text: bytes) -> tuple[bytes, list[Range]]:
        found = [(mask, *each) for mask in self._masks for each in mask.find(text, self._path)]
        if not found:
            return text, []
        covered = bytearray(text)
        for mask, (start, length), filler in found:
            covered[start : start + length] = filler * length
            mask.streams.add(self._history.stream)
        return bytes(covered), merged_ranges(place for _, place, _ in found)

    def _before(self, offset: int) -> bytes:
        text = os.pread(self._descriptor, min(self._margin, offset), max(offset - self._margin, 0))
        while self._lacks_a_line_end(text) and len(text) < offset:
            start = max(offset - 2 * len(text) - _LOOK, 0)
            if len(text := os.pread(self._descriptor, offset - start, start)) < offset - start:
                return b""  # it was cut meanwhile
        return text[text.rfind(b"\n") + 1 :] if self._by_line and not is_document(self._path) else text

    def _after(self, end: int) -> bytes:
        text = os.pread(self._descriptor, self._margin, end)
        while self._lacks_a_line_end(text) and (more := os.pread(self._descriptor, len(text) + _LOOK, end + len(text))):
            text += more
        return text.partition(b"\n")[0] if self._by_line and not is_document(self._path) else text

    def _lacks_a_line_end(self, text: bytes) -> bool:
        return self._by_line and len(text) < _LIMITS.record_bytes and (is_document(self._path) or b"\n" not in text)


def masked_lines(body: bytes, places: Sequence[Range]) -> list[Range]:
    """Returns the runs of whole lines that overlap `places`, which are sorted and may reach beyond the body."""
    lines: list[Range] = []
    end = 0
    for at, length in places:
        if end < at + length and at < len(body):
            start = max(body.rfind(b"\n", end, max(at, 0)) + 1, end)
            end = body.find(b"\n", at + length) + 1 or len(body)
            lines.append((start, end - start))
    return merged_ranges(lines)


def masked_copy(
    mask: LineFilter, descriptor: int, sealed: Iterable[bytes], scratch: Path, cleanup: ExitStack
) -> Generator[int, None, int]:
    """Returns the descriptor of a filtered copy, which `cleanup` removes. `sealed` is the last generation."""
    if (size := os.fstat(descriptor).st_size) > _MAX_COPY:
        raise Unreadable(f"excluded projects' lines cannot be left out of a file over {_MAX_COPY >> 20} MiB")
    file = cleanup.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
    for count, line in enumerate(mask(os.pread(descriptor, size, 0), b"".join(sealed)), 1):
        file.write(line)
        if count % _LINES_A_TURN == 0:
            yield 0
    file.flush()
    return file.fileno()


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yields the content of a zstd file in blocks of whole lines."""
    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    lines = io.BufferedReader(stream)
    while block := lines.read(MAX_BODY) + lines.readline(_LIMITS.record_bytes):
        yield block
