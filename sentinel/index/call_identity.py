"""Matches a call in a transcript with its row in the index.

An id alone is not enough: some gateways give every call the same id, and local models count from 0 in each turn.
Forks, resumes, compactions and rewrites also repeat one call many times. A repeat keeps the id or the time of the
call's record, or else says that it is a repeat.
"""

import re
import sqlite3
from hashlib import sha256
from typing import NamedTuple

from sentinel.agents.fields import basename
from sentinel.index.schema import FOREVER
from sentinel.model.calls import Call, Result

MAX_TEXT = 256 << 10  # twice the longest argument that Linux passes to a program
RETOLD = -1  # the position of a call that is known only from a retelling
HELD = "(+file = :file OR EXISTS (SELECT 1 FROM copies k WHERE k.file = :file AND k.call = number))"

_COUNTED = re.compile(r"(call|tool|functions\.[\w-]+)?[_:-]?\d{1,4}")
_RANDOM = re.compile(r"(?=[A-Za-z]{0,7}[0-9])[A-Za-z0-9]{8}|[A-Za-z0-9]{16}")
_ALIKE = "id = :id AND agent = :agent AND command IS :command AND (tool = :tool OR command IS NOT NULL)"


class Known(NamedTuple):
    number: int
    digest: str
    file: int
    copied: bool
    record: str | None


def looks_random(identity: str | None) -> bool:
    """Whether the id looks random, so that two files share it only by copying, or if a gateway reuses one id."""
    return bool(identity and _RANDOM.search(identity))


def lasting_name(name: str, session: str | None) -> str:
    """What stays of a file's name when it is moved, compressed or converted."""
    return f"{session}/{basename(name).partition('.')[0]}"


def digest_of(call: Call, agent: str, file_name: str) -> str:
    """Returns the digest that names a call in a sealed verdict. Early verdicts hold only its second half."""
    asked = f"{call.tool}\0{call.command}\0"
    if looks_random(call.record):
        where: object = call.record
    else:
        where = (call.record, call.time, file_name if call.time is None and not looks_random(call.id) else None)
    which = sha256(f"{asked}{agent}\0{call.id}\0{where}\0{call.position}".encode())
    what = sha256(f"{asked}{call.time or '' if _COUNTED.fullmatch(call.id) else ''}".encode())
    return which.hexdigest()[:12] + what.hexdigest()[:12]


def find(db: sqlite3.Connection, agent: str, file: int, call: Call, digest: str) -> Known | None:
    values = {
        "agent": agent,
        "file": file,
        "id": call.id,
        "tool": call.tool,
        "time": call.time,
        "record": call.record,
        "command": call.command and call.command[:MAX_TEXT],
        "position": call.position,
        "which": digest[:12],
        "random": looks_random(call.id),
        "copied": call.copied,
        "until": call.time or FOREVER,
    }

    def first(condition: str, table: str = "calls") -> Known | None:
        row = db.execute(f"SELECT number, digest, file, copied, record FROM {table} WHERE {condition} LIMIT 1", values)
        return next(map(Known._make, row), None)

    if known := first("digest BETWEEN :which AND :which || 'z'"):
        return known
    if not call.retold:
        # A migration gives records ids, and some forks give them new ones.
        renamed = "record IS NULL OR :record IS NULL OR (file != :file AND (:random OR :copied OR copied))"
        return first(f"{_ALIKE} AND time = :time AND position = :position AND ({renamed})") or first(
            f"{_ALIKE} AND position < 0 AND copied > :copied AND (:random OR record IS NOT NULL)"
            " AND coalesce(time >= :time, 1) ORDER BY number",
            "calls INDEXED BY retold_calls",
        )
    earlier, latest = f"{_ALIKE} AND coalesce(time <= :until, 1)", "ORDER BY time DESC, number DESC"
    if call.record is None:
        return first(f"{earlier} AND {HELD} {latest}") or first(f"{_ALIKE} AND :random {latest}")
    # A fork that restamps what it copies tells of each call once, in their order. Its parent was the last to make one.
    mine = "SELECT 1 FROM copies k WHERE k.file = :file AND k.call = number"
    parent = f"SELECT file FROM calls WHERE {earlier} AND file != :file ORDER BY time DESC LIMIT 1"
    return (
        first(f"{_ALIKE} AND EXISTS ({mine} AND k.record = :record)")
        or first(f"{earlier} AND +file = ({parent}) AND NOT EXISTS ({mine}) ORDER BY time, number")
        or first(f"{_ALIKE} AND :random AND copied AND NOT {HELD} ORDER BY time, number")
    )


class Occurrences:
    """Numbers the calls of one file that share an id, as they are read. It keeps only hashes."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._counts: dict[int, tuple[int, int]] = {}  # for each id: how many calls, and how many of them answered

    def of_call(self, call: Call) -> tuple[str, int]:
        calls, answered = self._counts.get(hash(call.id), (0, 0))
        if call.retold and call.record is None and calls:
            return call.id, calls - 1
        number = self._numbers.setdefault(hash((call.id, call.record or call.time, call.position)), calls)
        self._counts[hash(call.id)] = max(calls, number + 1), answered
        return call.id, number

    def of_result(self, result: Result) -> tuple[str, int]:
        calls, answered = self._counts.get(hash(result.call), (0, 0))
        self._counts[hash(result.call)] = calls, min(answered + 1, calls)
        return result.call, min(answered, calls - 1)
