"""The folders in which agents work, and which of their calls may have written a file."""

import posixpath
import re
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from sentinel.agents.instructions import IN_PROJECT
from sentinel.index.schema import FOREVER
from sentinel.model.clock import HOUR, MINUTE

_UNFINISHED = 10 * MINUTE  # a call with no result is taken to run for so long
_RECENT_CALLS = 5000
_FEW_NAMES = 32  # for which it costs less to search all calls than to list their words
_BUCKETS = 1 << 16
_WORD = re.compile(r"[\w.-]+")
_COLUMNS = (
    "c.agent, f.session, c.id, tool, coalesce(command, script), paths, coalesce(cwd, w.path),"
    " coalesce(time, f.grown), ended, c.first"
)
_FROM = (
    "FROM calls c {} JOIN files f ON f.id = c.file LEFT JOIN workplaces w ON w.file = c.file"
    " WHERE outcome IS NOT 'not-run' AND NOT typed AND"
)
_NOT_ENDED = "ended >= ?1 AND f.looked >= ?1"  # a call with no result ended with its transcript
_ANY_ACT = f"SELECT {_COLUMNS} {_FROM}"
_ACT = f"{_ANY_ACT} time IS NOT NULL AND"


@dataclass(frozen=True, slots=True)
class Act:
    """A tool call."""

    agent: str
    session: str | None
    id: str
    tool: str
    command: str | None
    paths: tuple[str, ...]
    cwd: str | None
    start: int
    end: int
    entry: int
    finished: bool


class Workplaces:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._holding: dict[str, list[tuple[str, Act]]] = {}

    def projects(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT base, worked FROM projects"))

    def active(self, time: int, entry: int) -> Iterator[tuple[str, int, bool]]:
        """Folders as transcripts name them, when an agent worked there, and whether a session began there."""
        query = (
            "SELECT path, max(grown) FROM workplaces w JOIN files f ON f.id = w.file"
            " WHERE looked >= ? OR w.entry >= ? GROUP BY 1 ORDER BY 2 DESC"
        )
        yield from ((path, grown, True) for path, grown in self._db.execute(query, (time, entry)).fetchall())
        query = (
            "SELECT cwd, paths, coalesce(time, 0) FROM calls INDEXED BY acts_by_entry"
            " WHERE coalesce(command, paths) IS NOT NULL AND entry >= ? ORDER BY entry DESC LIMIT ?"
        )
        others: dict[str, int] = {}
        for cwd, paths, when in self._db.execute(query, (entry, _RECENT_CALLS)):
            for folder in filter(None, [cwd, *map(_project_of, (paths or "").split("\n"))]):
                others.setdefault(folder, when)
        yield from ((folder, when, False) for folder, when in others.items())

    def looked(self, entry: int) -> int:
        """Returns a time after which, as of that entry, every watched file had been looked at."""
        query = "SELECT body FROM runs WHERE entry < ? AND +what != 'started' ORDER BY entry DESC LIMIT 1"
        row = self._db.execute(query, (entry,)).fetchone()
        return msgspec.json.decode(row[0], type=_Looked).looked if row else 0

    def was_sensed(self, start: int, end: int) -> bool:
        """Whether one of Sentinel's own sensors ran all that time, on a kernel that gives it file events."""
        query = (
            "SELECT 1 FROM spans WHERE end >= ?2 AND start <= ?1 AND source IN ('ebpf', 'audit-sensor')"
            " AND EXISTS (SELECT 1 FROM touches WHERE time BETWEEN start AND end)"
        )
        return bool(self._db.execute(query, (start, end)).fetchone())

    def acts(self, start: int, end: int) -> list[Act]:
        """The commands, scripts and edits that ran at some moment of that time, oldest first."""
        rows: list[Any] = []
        for index, column in (
            ("shell_calls_by_end", "command"),
            ("edits_by_end", "paths"),
            ("scripts_by_end", "script"),
        ):
            query = f"{_ACT.format(f'INDEXED BY {index}')} {column} IS NOT NULL AND time <= ?2"
            rows += self._db.execute(f"{query} AND ended BETWEEN ?1 AND ?2 + {HOUR}", (start, end))
            rows += self._db.execute(f"{query} AND ended = {FOREVER} AND time >= ?1 - {_UNFINISHED}", (start, end))
        return sorted(map(_act, rows), key=lambda act: act.start)

    def file_calls(self, start: int) -> list[Act]:
        """The calls of file tools that had not ended by then. One with no time gets that of its file's last growth."""
        query = f"{_ANY_ACT.format('INDEXED BY edits_by_end')} paths IS NOT NULL AND {_NOT_ENDED}"
        return [_act(row) for row in self._db.execute(query, (start,))]

    def edits(self, start: int, end: int) -> list[tuple[Act, str, bool]]:
        """The calls of file tools that ran and ended then, with their digests and whether they have a verdict.

        The calls that have a verdict come first, and then the earliest to end.
        """
        judged = "EXISTS (SELECT 1 FROM verdicts WHERE call = c.number AND host IS NOT NULL)"
        query = (
            f"SELECT digest, {judged}, {_COLUMNS} {_FROM.format('INDEXED BY edits_by_end')} time IS NOT NULL"
            " AND paths IS NOT NULL AND ended BETWEEN ? AND ? AND command IS NULL AND outcome = 'ran'"
            " ORDER BY 2 DESC, ended, number"
        )
        return [(_act(row[2:]), row[0], bool(row[1])) for row in self._db.execute(query, (start, end))]

    def commands_naming(self, words: Collection[str], start: int) -> list[Act]:
        """The commands that had not ended by then, and hold one of the words."""
        query = _ANY_ACT.format("INDEXED BY shell_calls_by_end") + f" command IS NOT NULL AND {_NOT_ENDED}"
        return [_act(row) for row in self._db.execute(query, (start,)) if any(word in row[4] for word in words)]

    def commands_of(self, agent: str, session: str | None, word: str) -> list[Act]:
        """The session's commands that hold the word, oldest first."""
        own = "c.file IN (SELECT id FROM files WHERE agent = ? AND session = ?)"
        query = f"{_ANY_ACT.format('')} {own} AND instr(command, ?) ORDER BY number"
        return [_act(row) for row in self._db.execute(query, (agent, session, word))]

    def calls_naming(self, words: Iterable[str]) -> list[Act]:
        """Returns the calls whose command or paths hold one of the words, oldest first.

        Every call is read once for all the names with one ending, such as those of a hundred units.
        """
        query = f"{_ACT.format('')} instr(coalesce(command, '') || coalesce(paths, ''), ?)"
        found: set[Act] = set()
        for word in words:
            if (ending := posixpath.splitext(word)[1] or word) not in self._holding:
                rows = self._db.execute(query, (ending,))
                self._holding[ending] = [((row[4] or "") + (row[5] or ""), _act(row)) for row in rows]
            found.update(act for text, act in self._holding[ending] if word in text)
        return sorted(found, key=lambda act: (act.start, act.id))

    def calls_matching(self, words: tuple[str, ...], pattern: re.Pattern[str]) -> list[Act]:
        """Returns the latest calls whose command or paths hold one of the words and match, oldest first."""
        matches = _matches(self._db, words, pattern)
        (last,) = self._db.execute("SELECT coalesce(max(number), 0) FROM calls").fetchone()
        holds = " OR ".join(["instr(text, ?)"] * len(words))
        query = f"SELECT number, coalesce(command, paths) AS text FROM calls WHERE number > ? AND ({holds})"
        rows = self._db.execute(query, (matches.read, *words))
        matches.numbers += [number for number, text in rows if pattern.search(text)]
        matches.read = last
        return self._latest(matches.numbers)

    def calls_with_name(self, name: str, pattern: re.Pattern[str], parts: re.Pattern[str]) -> list[Act]:
        """Like `calls_matching`, for one of many names. A match must have the name's words in one of its `parts`."""
        words = _words(self._db, parts)
        if len(words.asked) < _FEW_NAMES:
            words.asked.add(name)
        if name in words.asked or not _WORD.search(name):
            return self.calls_matching((name,), pattern)
        texts = "SELECT number, coalesce(command, paths) FROM calls WHERE"
        for number, text in self._db.execute(f"{texts} number > ? ORDER BY number", (words.read,)):
            for bucket in {hash(word) % _BUCKETS for word in _WORD.findall(" ".join(parts.findall(text or "")))}:
                words.calls[bucket].append(number)
            words.read = number
        numbers = min((words.calls[hash(word) % _BUCKETS] for word in _WORD.findall(name)), key=len)
        chosen = f"{texts} number IN (SELECT value FROM json_each(?)) AND instr(coalesce(command, paths), ?) ORDER BY 1"
        rows = self._db.execute(chosen, (str(list(numbers)), name))
        return self._latest([number for number, text in rows if pattern.search(text)])

    def _latest(self, numbers: list[int]) -> list[Act]:
        listed = ", ".join(map(str, numbers[-_RECENT_CALLS:]))
        rows = self._db.execute(f"{_ACT.format('')} c.number IN ({listed}) ORDER BY c.time, c.number")
        return [_act(row) for row in rows]

    def folders(self) -> list[tuple[str, str]]:
        """Each agent with each folder in which a session of it began."""
        query = "SELECT DISTINCT agent, path FROM workplaces w JOIN files f ON f.id = w.file ORDER BY 1, 2"
        return self._db.execute(query).fetchall()

    def other_calls(self, start: int, end: int) -> list[Act]:
        """The calls of that time whose arguments are not indexed."""
        query = (
            f"{_ACT.format('INDEXED BY others_by_time')} coalesce(command, paths, script) IS NULL"
            f" AND time BETWEEN ?1 - {_UNFINISHED} AND ?2 AND ended >= ?1 ORDER BY time"
        )
        return [_act(row) for row in self._db.execute(query, (start, end))]


class _Matches(msgspec.Struct):
    read: int = 0  # the number of the last call that was looked at
    numbers: list[int] = []


@lru_cache(1024)
def _matches(_db: sqlite3.Connection, _words: tuple[str, ...], _pattern: re.Pattern[str]) -> _Matches:
    """Caches a search's matches across rounds, since calls are only added while an index is open."""
    return _Matches()


class _Words:
    """The numbers of the calls that hold each word, by its hash, so that a word costs a few bytes."""

    def __init__(self) -> None:
        self.asked: set[str] = set()  # the first few names
        self.read = 0
        self.calls: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))


@lru_cache(1)
def _words(_db: sqlite3.Connection, _parts: re.Pattern[str]) -> _Words:
    return _Words()


class _Looked(msgspec.Struct):
    looked: int


def _act(row: tuple[Any, ...]) -> Act:
    agent, session, call, tool, command, paths, cwd, start, ended, entry = row
    named, end = tuple(paths.split("\n")) if paths else (), start + _UNFINISHED if ended == FOREVER else ended
    return Act(agent, session, call, tool, command, named, cwd, start, end, entry, ended != FOREVER)


def _project_of(path: str) -> str | None:
    """The folder whose instruction file this is."""
    for name in sorted(IN_PROJECT, key=len, reverse=True):
        if (at := f"{path}/".find(f"/{name}/")) > 0:
            return posixpath.normpath(path[:at])
    return None
