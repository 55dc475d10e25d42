"""What sessions say that a redactor has not read yet. A secret may be named anywhere in them, and then used bare.

Progress is an offset in a file's stream, where each sealed byte lies once. So a change costs only its own size.
The search index keeps the secrets that were found and the offsets reached, so that the store is read only once.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from sentinel.agents import framing
from sentinel.agents.reading import speaker
from sentinel.index import files, runs
from sentinel.index.files import File
from sentinel.index.witnessed_calls import Witnesses
from sentinel.investigate.records import Said
from sentinel.investigate.search_index import SearchIndex
from sentinel.investigate.side_by_side import reported_texts
from sentinel.ledger.reader import Reader
from sentinel.model.files import ranges_without
from sentinel.model.runs import Limits

LITTLE = 1 << 20  # bytes that a page of the viewer reads itself. They are not worth keeping, which takes a process
_ROW, _LOOK_BACK = 64 << 10, 64 << 10
_STEP = 32 << 20  # bytes that are read on one snapshot of the index
_OPENING = 2 << 10  # the bytes that could be read in the time that it takes to open a file or a report
_CHOSEN = "(?1 IS NULL OR session IN (SELECT value FROM json_each(?1)))"
_SIZES = f"SELECT id, sealed FROM files WHERE {_CHOSEN}"
_REPORTED = f"SELECT session, entry FROM witnessed WHERE {_CHOSEN} AND owed AND NOT claimed"
_Stretch = tuple[int, int, int]  # a file, and where a stretch of its stream starts and ends


def unread(
    store: Path,
    db: sqlite3.Connection,
    ledger: Reader,
    sessions: Sequence[str] | None,
    read: Mapping[str, int],
    most: int | None,
) -> Iterator[Said]:
    """The kept secrets, and the texts of these sessions beyond what is kept and beyond the offsets in `read`.

    The first row says only how many bytes are left, and is the last if they are more than `most`. Other sessions'
    secrets come at the end, so that they cannot crowd out these sessions' own.
    """
    chosen = None if sessions is None else json.dumps(sessions)
    sizes = dict(db.execute(_SIZES, (chosen,)))
    kept = SearchIndex(store, db, ledger).kept_secrets(sizes if sessions else ())
    behind = [
        (number, start, size)
        for number, searched, size in _behind(sizes, kept.searched)
        if (start := max(searched, read.get(f"file {number}", 0))) < size
    ]
    reports = [each for each in db.execute(_REPORTED, (chosen,)) if read.get(f"reports {each[0]}", 0) < each[1]]
    yield Said(left=(left := _cost(behind) + len(reports) * _OPENING))
    if most is not None and left > most:
        return
    yield Said(secrets=kept.own)
    witnesses = Witnesses(db, ledger)
    for session, entry in dict(sorted(reports)).items():
        key = f"reports {session}"
        yield from _rows(reported_texts(witnesses, session, read.get(key, 0)), key, entry)
    for number, end, texts in _texts(db, ledger, behind, left):
        yield from _rows(texts, f"file {number}", end)
    yield Said(secrets=kept.all)


def keep_secrets(store: Path, db: sqlite3.Connection, ledger: Reader) -> bool:
    """Updates the search index, and adds the secrets of the next unread text to it. Returns whether it added to it."""
    index = SearchIndex(store, db, ledger)
    index.update()
    kept = index.kept_secrets()
    behind = _behind(dict(db.execute(_SIZES, (None,))), kept.searched)
    if not (index.may_write and kept.mark) or _cost(behind) <= LITTLE:
        return False
    from sentinel.redaction.redactor import Redactor  # slow to import

    named_in, searched, found = Redactor().named_in, {}, set[tuple[int, bytes]]()
    for number, end, texts in _texts(db, ledger, behind, _STEP):
        searched[number] = end
        found.update((number, secret) for text in texts for secret in named_in(text))
    return index.keep_secrets(kept, searched, found)


def _behind(sizes: Mapping[int, int], searched: Mapping[int, int]) -> list[_Stretch]:
    return [(number, start, size) for number, size in sizes.items() if (start := searched.get(number, 0)) < size]


def _cost(stretches: Iterable[_Stretch]) -> int:
    return sum(end - start + _OPENING for _, start, end in stretches)


def _texts(
    db: sqlite3.Connection, ledger: Reader, stretches: Iterable[_Stretch], room: int
) -> Iterator[tuple[int, int, Iterator[str]]]:
    """Yields each file, the offset that its texts reach, and those texts, until about `room` bytes are read."""
    limits = started.limits if (started := runs.last_start(db)) else Limits()
    for number, start, size in stretches:
        if room <= 0:
            return
        (file,) = files.select(db, "id = ?", number)
        end = size if _is_read_whole(file, ledger, file.last) else min(size, start + room)
        spoken = map(speaker(file.agent, file.place.role), _records(file, ledger, start, end, limits))
        yield number, end, (part.text for each in spoken for part in each.parts)
        room -= end - start


def _rows(texts: Iterable[str], key: str, reached: int) -> Iterator[Said]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 100) > _ROW:
            yield Said(tuple(batch))
            batch, size = [], 0
    yield Said(tuple(batch), {key: reached})


def _is_read_whole(file: File, ledger: Reader, generation: int) -> bool:
    head = b"".join(file.history.read(ledger, generation, 0, framing.HEAD))
    return file.place.document or framing.is_encoded(head)


def _records(file: File, ledger: Reader, start: int, end: int, limits: Limits) -> Iterator[framing.Record]:
    """The records that have any byte from that stretch of the stream, in the last generation that holds it."""
    wanted = [(start, end - start)]
    for number in range(file.last, 0, -1):
        if not wanted:
            return
        ranges = file.history.generations[number - 1].ranges
        rest = ranges_without(wanted, (each for each in ranges if each[0] >= 0))
        held, wanted = ranges_without(wanted, rest), rest
        if not held:
            continue
        read = partial(file.history.read, ledger, number)
        if _is_read_whole(file, ledger, number):
            chunks = read()
        else:
            first, last = _positions(ranges, held[0][0], sum(held[-1]))
            chunks = read(_line_start(read, first), _line_end(read, last - 1))
        yield from framing.records(chunks, file.agent, file.place, limits)


def _positions(ranges: Iterable[tuple[int, int]], start: int, end: int) -> tuple[int, int]:
    """From the first to the last place in a generation that comes from that stretch of the stream."""
    edges, position = [], 0
    for offset, length in ranges:
        if offset >= 0 and (low := max(offset, start)) < (high := min(offset + length, end)):
            edges += [position + low - offset, position + high - offset]
        position += length
    return edges[0], edges[-1]


def _line_start(read: Callable[[int, int], Iterator[bytes]], position: int) -> int:
    while position:
        start = max(position - _LOOK_BACK, 0)
        if (found := b"".join(read(start, position)).rfind(b"\n")) >= 0:
            return start + found + 1
        position = start
    return 0


def _line_end(read: Callable[[int], Iterator[bytes]], position: int) -> int:
    for chunk in read(position):
        if (found := chunk.find(b"\n")) >= 0:
            return position + found + 1
        position += len(chunk)
    return position
