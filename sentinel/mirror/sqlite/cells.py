"""Decodes one b-tree page, and the records in it. Raises Damaged."""

import struct
from collections.abc import Callable, Iterator

from sentinel.mirror.sqlite.pages import Damaged
from sentinel.model.rows import Value

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FIXED_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # by serial type
_MAX_COLUMNS = 2000
MAX_RECORD = 128 << 20  # a line for one takes up to ten times as much memory
_START = 64 << 10  # what is read of a larger one, to tell its group
MALFORMED = "database disk image is malformed"


def branches(number: int, page: bytes) -> list[int]:
    """The pages below an interior page, from left to right."""
    start = 100 if number == 1 else 0
    if page[start] not in (_INDEX_INTERIOR, _TABLE_INTERIOR):
        return []
    return [int.from_bytes(page[at : at + 4]) for at in (*_cells(page, start), start + 8)]


def payloads(
    number: int, page: bytes, usable: int, read: Callable[[int], bytes]
) -> Iterator[tuple[int | None, bytes, int]]:
    """Each row's id, record and size. A table WITHOUT ROWID is kept as an index. `read` gives an overflow page."""
    start = 100 if number == 1 else 0
    kind, room = page[start], usable
    if kind == _TABLE_INTERIOR:
        return
    most = usable - 35 if kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    least = (usable - 12) * 32 // 255 - 23
    for at in _cells(page, start):
        size, at = _varint(page, at + 4 if kind == _INDEX_INTERIOR else at)
        rowid = None
        if kind == _TABLE_LEAF:
            rowid, at = _varint(page, at)
            rowid -= rowid >> 63 << 64
        local = size if size <= most else least + (size - least) % (usable - 4)
        local = local if local <= most else least
        room -= local
        if room < 0 or at + local > usable:  # cells that overlap would give more than the file holds
            raise Damaged(MALFORMED)
        pieces, link = [page[at : at + local]], page[at + local : at + local + 4]
        for left in range(size - local if size <= MAX_RECORD else _START, 0, 4 - usable):
            overflow = read(int.from_bytes(link))
            pieces.append(overflow[4 : min(left + 4, usable)])
            link = overflow[:4]
        yield rowid, b"".join(pieces), size


def values(record: bytes, encoding: str, size: int = 0) -> list[Value]:
    """Decodes a record's values. If `record` is shorter than `size`, only the leading values are returned."""
    found: list[Value] = []
    end, at = _varint(record, 0)
    offset = end
    while at < end and len(found) < _MAX_COLUMNS:
        kind, at = _varint(record, at)
        length = (kind - 12) // 2 if kind >= 12 else _FIXED_BYTES[kind]
        raw = record[offset : offset + length]
        if len(raw) < length:
            if len(record) < size:
                break
            raise Damaged(MALFORMED)
        offset += length
        if kind >= 12 and kind % 2:
            found.append(raw if encoding == "utf-8" else raw.decode(encoding, "replace").encode())
        elif kind >= 12:
            found.append(memoryview(raw))
        elif kind == 7:
            found.append(struct.unpack(">d", raw)[0])
        else:
            found.append(int.from_bytes(raw, signed=True) if length else kind - 8 if kind in (8, 9) else None)
    return found


def _cells(page: bytes, start: int) -> tuple[int, ...]:
    kind, count = page[start], int.from_bytes(page[start + 3 : start + 5])
    at = start + (12 if kind in (_INDEX_INTERIOR, _TABLE_INTERIOR) else 8)
    if kind not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF) or at + 2 * count > len(page):
        raise Damaged(MALFORMED)
    return struct.unpack_from(f">{count}H", page, at)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    try:
        if (byte := data[at]) < 0x80:
            return byte, at + 1
        for end in range(at, at + 8):
            value = value << 7 | (byte := data[end]) & 0x7F
            if byte < 0x80:
                return value, end + 1
        return value << 8 | data[at + 8], at + 9
    except IndexError:
        raise Damaged(MALFORMED) from None
