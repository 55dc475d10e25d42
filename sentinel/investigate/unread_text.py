"""What sessions say that a redactor has not read yet. A secret may be named anywhere in them, and then used bare.

Progress is an offset in a file's stream, where each sealed byte lies once. So a change costs only its own size.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from sentinel.agents import framing
from sentinel.agents.reading import speaker
from sentinel.index import files, runs
from sentinel.index.files import File
from sentinel.index.witnessed_calls import Witnesses
from sentinel.investigate.records import Said
from sentinel.investigate.side_by_side import reported_texts
from sentinel.ledger.reader import Reader
from sentinel.model.files import ranges_without
from sentinel.model.runs import Limits

_ROW, _LOOK_BACK = 64 << 10, 64 << 10
_LATEST_FILES, _LATEST_BYTES = 100, 32 << 20
_SIZES = "SELECT id, sealed FROM files"
_REPORTED = (
    "SELECT session, max(entry) FROM witnessed WHERE session IN (SELECT value FROM json_each(?))"
    " AND owed AND NOT claimed GROUP BY 1"
)


def unread(
    db: sqlite3.Connection, ledger: Reader, sessions: Sequence[str] | None, read: Mapping[str, int], most: int | None
) -> Iterator[Said]:
    """The texts of these sessions beyond the offsets in `read`, up to about `most` bytes.

    The first row has no text, and says only how many bytes are left.
    """
    sizes = _latest(db) if sessions is None else _of_sessions(db, sessions)
    behind = [(number, start, size) for number, size in sizes if (start := read.get(f"file {number}", 0)) < size]
    yield Said(left=(left := sum(size - start for _, start, size in behind)))
    witnesses = Witnesses(db, ledger)
    for session, entry in db.execute(_REPORTED, (json.dumps(sessions or []),)).fetchall():
        if (since := read.get(key := f"reports {session}", 0)) < entry:
            yield from _rows(reported_texts(witnesses, session, since), key, entry)
    room, started = left if most is None else most, runs.last_start(db)
    for number, start, size in behind:
        if room <= 0:
            return
        (file,) = files.select(db, "id = ?", number)
        end = size if _is_read_whole(file, ledger, file.last) else min(size, start + room)
        speech = speaker(file.agent, file.place.role)
        records = _records(file, ledger, start, end, started.limits if started else Limits())
        yield from _rows((part.text for record in records for part in speech(record).parts), f"file {number}", end)
        room -= end - start


def _of_sessions(db: sqlite3.Connection, sessions: Sequence[str]) -> Iterable[tuple[int, int]]:
    return db.execute(f"{_SIZES} WHERE session IN (SELECT value FROM json_each(?))", (json.dumps(sessions),))


def _latest(db: sqlite3.Connection) -> Iterator[tuple[int, int]]:
    room = _LATEST_BYTES
    for number, size in db.execute(f"{_SIZES} ORDER BY coalesce(active, grown) DESC LIMIT ?", (_LATEST_FILES,)):
        if size <= room:
            room -= size
            yield number, size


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
