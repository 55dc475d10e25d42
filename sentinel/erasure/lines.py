"""Finds the records of a sealed file that hold some bytes, in every generation of it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import zstandard

from sentinel.agents import framing
from sentinel.erasure.secrets import Needles
from sentinel.ledger.reader import Reader
from sentinel.model.files import FileHistory, Generation, Hole, Range, merged_ranges, ranges_without
from sentinel.model.runs import Limits


@dataclass
class Found:
    """The ranges of a file's stream that are to be erased."""

    ranges: list[Range] = field(default_factory=list)
    in_last: bool = False  # its last generation holds some


def records_with(ledger: Reader, history: FileHistory, needles: Needles, *, document: bool) -> Found:
    """Finds the lines that hold a needle. In a document or UTF-16 only the match counts, and in zstd the whole file."""
    found = Found()
    forms = _forms(ledger, history)
    if "zstd" not in forms and not _may_hold(ledger, history, needles):
        return found
    records: list[Range] = []
    clean: list[Range] = []
    for number, generation in enumerate(history.generations, 1):
        hits, lines = _search(history.read(ledger, number), needles)
        if forms[number - 1] == "zstd" and (hits or _is_packed_in(history.read(ledger, number), needles)):
            hits = lines = [(0, generation.size)]
        elif document or forms[number - 1] == "wide":
            lines = hits
        found.ranges += _in_stream(generation, hits)
        records = merged_ranges([*records, *_in_stream(generation, lines)])
        clean = merged_ranges([*clean, *_in_stream(generation, ranges_without([(0, generation.size)], lines))])
        found.in_last = bool(hits)
    # Someone who edited the secret out of a line keeps the rest of that line, which both generations share.
    found.ranges = merged_ranges([*found.ranges, *ranges_without(records, clean)])
    return found


def by_entry(ledger: Reader, stream: bytes, ranges: Iterable[Range]) -> dict[int, list[Range]]:
    """Splits ranges of a stream into ranges of its entries' bodies, leaving out the bodies that are gone."""
    parts = [part for part in ledger.parts(stream) if part.size]
    starts, cuts = [part.offset for part in parts], defaultdict(list)
    for offset, length in ranges:
        for part in parts[bisect_right(starts, offset) - 1 : bisect_right(starts, offset + length - 1)]:
            low, high = max(offset, part.offset), min(offset + length, part.offset + part.size)
            absence = None if part.stored is not None else ledger.erasures.of(part.number)
            if absence is None or absence.stand_in is not None:
                cuts[part.number].append((low - part.offset, high - low))
    return dict(cuts)


def _in_stream(generation: Generation, ranges: Iterable[Range]) -> list[Range]:
    return [piece for offset, length in ranges for piece in generation.slice(offset, offset + length)]


def _forms(ledger: Reader, history: FileHistory) -> list[str]:
    heads: dict[tuple[Range, ...], bytes] = {}
    forms = []
    for number, generation in enumerate(history.generations, 1):
        if (place := tuple(generation.slice(0, framing.HEAD))) not in heads:
            heads[place] = b"".join(history.read(ledger, number, 0, framing.HEAD))
        head = heads[place]
        forms.append("zstd" if head == zstandard.FRAME_HEADER else "wide" if framing.is_encoded(head) else "plain")
    return forms


def _may_hold(ledger: Reader, history: FileHistory, needles: Needles) -> bool:
    """Searches the stream once, and where generations join its ranges, which is far cheaper than each generation."""
    if _search(ledger.stream_bytes(history.stream, 0, history.sealed), needles)[0]:
        return True
    seams: set[tuple[Range, ...]] = set()
    for generation in history.generations:
        position = 0
        for _, length in generation.ranges[:-1]:
            position += length
            seams.add(tuple(generation.slice(max(position - needles.longest, 0), position + needles.longest)))
    texts = (
        b"".join(chunk for piece in seam for chunk in ledger.stream_bytes(history.stream, *piece)) for seam in seams
    )
    return any(map(needles.are_in, texts))


def _search(chunks: Iterable[bytes], needles: Needles) -> tuple[list[Range], list[Range]]:
    """Where the needles are, and the lines that hold them, without their ends."""
    hits: list[Range] = []
    lines: list[Range] = []
    position = line = 0  # where the next chunk begins, and where the line does that runs into it
    unfinished, carried = False, b""
    for chunk in chunks:
        if isinstance(chunk, Hole):
            position = line = position + len(chunk)
            unfinished, carried = False, b""
            continue
        if unfinished:
            end = chunk.find(b"\n")
            lines.append((position, len(chunk) if end < 0 else end))
            unfinished = end < 0
        window, base, reached = carried + chunk, position - len(carried), -1
        for offset, length in needles.find(window):
            hits.append((base + offset, length))
            if offset >= reached:
                before, end = window.rfind(b"\n", 0, offset), window.find(b"\n", offset + length)
                unfinished, reached = unfinished or end < 0, len(window) if end < 0 else end
                start = min(line, base + offset) if before < 0 else base + before + 1
                lines.append((start, base + reached - start))
        if (last := chunk.rfind(b"\n")) >= 0:
            line = position + last + 1
        position += len(chunk)
        carried = window[max(line - base, len(window) - needles.longest, 0) :]
    return merged_ranges(hits), merged_ranges(lines)


def _is_packed_in(chunks: Iterator[bytes], needles: Needles) -> bool:
    return bool(_search(framing.decompressed(chunks, Limits()), needles)[0])
