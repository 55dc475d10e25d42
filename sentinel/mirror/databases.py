"""Follows another program's SQLite file without locking, changing or copying it.

Its rows fall into groups, such as sessions. When a group changes, its rows alone are put into a database of ours,
and the agent's `export` turns that excerpt into lines. So the cost follows the change, and not the file.
"""

import os
import sqlite3
import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import IO

from sentinel.mirror.opening import Missing, Refused, Unreadable, fingerprint_of, open_item
from sentinel.mirror.roots import Item
from sentinel.mirror.sqlite.cells import MALFORMED
from sentinel.mirror.sqlite.newest_rows import NewestRows, key_of
from sentinel.mirror.sqlite.pages import WAL, Damaged, Pages
from sentinel.mirror.sqlite.row_map import RowMap, Stale
from sentinel.mirror.sqlite.schema import Table
from sentinel.model.clock import MILLISECOND, SECOND
from sentinel.model.files import Fingerprint
from sentinel.model.rows import LEFT_OUT, Row, quoted

SIDE_SUFFIX = WAL
_ATTEMPTS, _MAX_UNSETTLED = 5, 20  # in one look; looks in a row
_FEW_GROUPS = 8  # up to this many newly changed groups are all exported before the file is read again
_TURN_SECONDS = 0.003
_REST = 250 * MILLISECOND  # between two readings of a database that keeps changing
_GROWTH, _LEAST_ROOM = 32, 1 << 20  # the lines of the smallest rows, with every byte escaped, stay below this
_CACHE_KIB = 16 << 10  # an excerpt that is smaller never reaches the disk
# How much of the file may be compared with the map in a second, on average: about 3% and 15% of a core.
_SWEEP_BYTES, _URGENT_SWEEP_BYTES = 30 << 20, 150 << 20
_TICK_NS = 50_000_000  # a second write within it may leave a file's times as they are

Seal = Callable[[str, IO[bytes]], Iterator[int]]  # given a name below the database's, and what that now holds


class Database:
    def __init__(self, item: Item, owner: int, scratch: Path, now: Callable[[], int], *, live: bool) -> None:
        self.item = item
        self.resting_until = 0
        self.sweep_due: int | None = None  # when it wants a look, though nothing may have changed
        self.unfinished = False  # it needs another look, even with no further change
        self.is_compared = False  # the caller has held `names` against what earlier runs sealed
        self._owner, self._scratch, self._now, self._live = owner, scratch, now, live
        self._pages = Pages(self._open)
        self._map = RowMap(self._pages, item.root.sort_rows)
        self._exported: dict[str, tuple[int, set[str]]] = {}  # each group's digest, and its files
        self._waiting: OrderedDict[str, int] = OrderedDict()  # groups with their sizes, the last to change first
        self._waiting_bytes = 0
        self._failed: dict[str, str] = {}
        self._unsettled = 0
        self._state: tuple[Fingerprint | None, ...] = ()  # of the file and its WAL
        self._swept: tuple[Fingerprint | None, ...] = ()  # the state when a sweep last began
        self._swept_at = {False: 0, True: 0}  # when the last sweep of the WAL's pages began, and of all pages
        self._urgent = False  # the file has changed since then, and no WAL said where
        self._newest = NewestRows(Pages(self._open), self._map)

    @property
    def lag(self) -> int:
        return self._waiting_bytes + self._map.unmapped

    @property
    def names(self) -> set[str]:
        return {name for _, names in self._exported.values() for name in names}

    def look(self, seal: Seal, lose: Callable[[str], None]) -> Iterator[int]:
        """Seal what changed. Raises as `open_item` does, and whatever a damaged database causes."""
        turn = time.monotonic()
        with closing(self._pages):
            for cost in self._look(seal, lose):
                if cost or time.monotonic() - turn > _TURN_SECONDS:
                    yield cost
                    turn = time.monotonic()
        if self._map.damaged and not self.unfinished:  # otherwise a page may only have been read torn
            raise Damaged(MALFORMED)
        if self._failed:
            raise Unreadable(next(iter(self._failed.values())))

    def _look(self, seal: Seal, lose: Callable[[str], None]) -> Iterator[int]:
        self.sweep_due, self.unfinished = None, False
        self._map.touched.update(self._failed)
        self._failed.clear()
        sweep, attempts = None, 0
        while attempts < _ATTEMPTS:
            attempts += 1
            if not (yield from self._update_keeping_new_rows()):
                continue
            # What has just changed goes first. The rest shares the time until the file is read again.
            fresh, until = self._note_changes(), None
            try:
                while self._waiting and (until is None or time.monotonic() < until):
                    fresh -= 1
                    if until is None and not 0 <= fresh <= _FEW_GROUPS:
                        until = time.monotonic() + _REST / SECOND
                    yield from self._export(next(iter(self._waiting)), seal, lose)
                    attempts, self.resting_until = 0, self._now() + _REST
            except Stale:
                continue
            self._unsettled = 0
            if sweep := sweep or (None if self._waiting else self._due_sweep()):
                attempts, until = 0, time.monotonic() + _REST / SECOND
                while (cost := next(sweep, None)) is not None and time.monotonic() < until:
                    yield cost
                if cost is not None:
                    continue
            if not (self._waiting or self._map.is_behind):
                if self._live:  # nothing tells when a journal goes
                    self.sweep_due = self._now() + _REST if self._pages.has_journal else self._next_sweep()
                return
        self._unsettled += 1
        if self._unsettled >= _MAX_UNSETTLED:
            raise Unreadable("its pages change whenever they are read, or contradict each other")
        self.unfinished, self.resting_until = True, self._now() + _REST

    def _update(self) -> Generator[int, None, bool]:
        before, self._state = self._state, tuple(_fingerprint(self.item.path + each) for each in ("", WAL))
        layout = self._pages.layout
        unbroken = yield from self._pages.advance()
        written, self._pages.written = self._pages.written, set()
        if before[:1] != self._state[:1]:
            # A checkpoint changes the file too, but comes with a commit.
            self._urgent |= not unbroken or before[1:] == self._state[1:]
        if not before or (layout != self._pages.layout and not unbroken):
            # Any row may have moved, and half of a move would look like a loss.
            yield from self._begin_sweep(whole=True)
        yield from self._map.suspect(written)
        if not unbroken or before[:1] != self._state[:1]:
            yield from self._map.suspect(self._map.likely_pages())
        return (yield from self._map.update())

    def _update_keeping_new_rows(self) -> Generator[int, None, bool]:
        """Updates the row map, and saves the rows added meanwhile, since mapping a large file takes seconds."""
        update, is_overtaken = self._update(), False
        due = time.monotonic() + (_REST / SECOND if self._map.page_count else 0)
        while True:
            try:
                yield next(update)
            except StopIteration as end:
                is_done = bool(end.value)
                break
            if self._live and time.monotonic() >= due:
                is_overtaken |= yield from self._newest.read()
                due = time.monotonic() + _REST / SECOND
        if is_done and is_overtaken:  # a row that is newer than the map must not be taken for one that has gone
            is_done = yield from self._update()
        if is_done:
            self._newest.restart()
        return is_done

    def _note_changes(self) -> int:
        touched, self._map.touched, count = self._map.touched, set(), 0
        for group in sorted(touched - {LEFT_OUT}, reverse=True):
            self._waiting_bytes -= self._waiting.pop(group, 0)
            if group in self._newest.rows or self._map.digests.get(group) != self._exported.get(group, (None,))[0]:
                self._waiting[group] = self._map.sizes[group]
                self._waiting.move_to_end(group, last=False)
                self._waiting_bytes += self._map.sizes[group]
                count += 1
        return count

    def _export(self, group: str, seal: Seal, lose: Callable[[str], None]) -> Iterator[int]:
        assert self.item.root.export
        known, names = self._exported.pop(group, (0, set()))[1], set[str]()
        had_more = False
        try:
            with closing(self._empty_excerpt()) as excerpt:
                had_more = yield from self._fill(excerpt, group)
                room = _LEAST_ROOM + _GROWTH * (self._map.sizes[group] + self._newest.size)
                for name, lines in self.item.root.export(excerpt):
                    if name not in names:
                        with tempfile.TemporaryFile(dir=self._scratch) as file:
                            room = yield from _write(lines, file, room)
                            names.add(name)
                            yield from seal(name, file)
        except Exception as error:  # The agent wrote these rows, and they must not keep others from being sealed.
            self._exported[group] = 0, known | names
            if isinstance(error, Stale):
                raise
            self._failed[group] = why_unreadable(error)
        else:
            if had_more:
                self._exported[group] = 0, names
            elif group in self._map.digests:
                self._exported[group] = self._map.digests[group], names
            if self._map.damaged:
                self.is_compared = False  # they may only be out of reach
            else:
                for name in sorted(known - names):
                    lose(name)
        self._newest.drop(group)
        if not had_more:  # otherwise it is next exported as it now is, which seals the loss of those rows
            self._waiting_bytes -= self._waiting.pop(group)

    def _empty_excerpt(self) -> sqlite3.Connection:
        """Opens a temporary database whose file is unlinked at once, so that no row is left in the store."""
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            excerpt = sqlite3.connect(file.name, isolation_level=None, check_same_thread=False)
            excerpt.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB}; BEGIN")
        return excerpt

    def _fill(self, excerpt: sqlite3.Connection, group: str) -> Generator[int, None, bool]:
        """Copies a group's rows into the excerpt. Returns whether it included rows that have since been deleted."""
        for table in self._map.tables:
            excerpt.execute(f"CREATE TABLE {quoted(table.name)} ({', '.join(map(quoted, table.columns))})")
        for name in self._map.views:
            excerpt.execute(f"CREATE VIEW {quoted(name)} AS SELECT NULL")
        gone = {key: each for key, each in self._newest.rows.get(group, {}).items() if each[0] in self._map.tables}
        for table, row in self._map.rows(group):
            if gone:
                gone.pop(key_of(table, row), None)
            _insert(excerpt, table, row)
            yield 0
        for table, row in gone.values():
            _insert(excerpt, table, row)
        return bool(gone)

    def _next_sweep(self) -> int | None:
        """Returns when pages should next be compared, which alone finds a row changed with no new WAL frame."""
        if self._swept == self._state:
            return None
        whole = self._swept[:1] != self._state[:1]
        size = (self._map.page_count if whole else len(self._pages.in_wal)) * self._pages.size
        rest = size * SECOND // (_URGENT_SWEEP_BYTES if self._urgent else _SWEEP_BYTES)
        return min(self._swept_at[whole], self._now()) + max(rest, _REST)

    def _due_sweep(self) -> Iterator[int] | None:
        if (due := self._next_sweep()) is None or (self._live and self._now() < due):
            return None
        return self._begin_sweep(whole=self._swept[:1] != self._state[:1])

    def _begin_sweep(self, *, whole: bool) -> Iterator[int]:
        self._swept = tuple(None if each and _is_racy(each) else each for each in self._state)
        self._swept_at[whole], self._urgent = self._now(), False
        return self._map.suspect(range(self._map.page_count) if whole else self._pages.in_wal)

    def _open(self, suffix: str) -> int | None:
        try:
            return open_item(replace(self.item, name=self.item.name + suffix), self._owner).descriptor
        except Missing:
            if not suffix:
                raise
            return None
        except Refused as error:  # the sessions are not gone for that
            raise (Unreadable(f"its {suffix} file is not read: {error}") if suffix else error) from None


def why_unreadable(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else f"its sessions cannot be read: {error}"


def _is_racy(state: Fingerprint) -> bool:
    return abs(time.time_ns() - state.ctime_ns) < _TICK_NS


def _insert(excerpt: sqlite3.Connection, table: Table, row: Row) -> None:
    marks = ", ".join("CAST(? AS TEXT)" if isinstance(value, bytes) else "?" for value in row.values())
    excerpt.execute(f"INSERT INTO {quoted(table.name)} VALUES ({marks})", tuple(row.values()))


def _write(lines: Iterable[bytes], file: IO[bytes], room: int) -> Generator[int, None, int]:
    for line in lines:
        room -= file.write(line)
        if room < 0:
            raise Unreadable("its sessions cannot be read: it gives more rows than it can hold")
        yield 0
    file.flush()
    return room


def _fingerprint(path: str) -> Fingerprint | None:
    try:
        return fingerprint_of(os.stat(path))
    except OSError:
        return None  # opening it will say why
