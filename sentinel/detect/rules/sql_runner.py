"""Runs rules' SQL on events, in a database that holds nothing else, and within a budget."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.json import encode
from msgspec.structs import astuple, replace

from sentinel.model.clock import MILLISECOND, SECOND, rfc3339
from sentinel.model.rules import Event, Rule

BUDGET_SECONDS = 2.0  # of processor time, so that a busy machine does not make a rule slow
_BATCH_EVENTS = 5000
_BATCH_BYTES = 8 << 20
_COLUMNS = Event.__struct_encode_fields__
_NUMBERS = ("ProcessId", "ParentProcessId", "CallProcessId", "DestinationPort", "Cut")


class Seen(NamedTuple):
    event: Event
    entry: int
    place: int  # with `entry`, the call or host event that it came from
    time: int
    subject: str  # the session or process that a finding is about
    listed: int = 0  # for a call, the entry at which it was parsed


class RuleFailed(Exception):
    """A rule could not be run. The message completes the sentence "The rule …"."""


class Table:
    def __init__(self, events: Sequence[Seen], *, ordered: bool = False) -> None:
        self._events, self._deadline = events, 0.0
        self._db = db = sqlite3.connect(":memory:", isolation_level=None)
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA temp.max_page_count = 65536")
        db.create_function("regexp", 2, self._regexp, deterministic=True)
        db.execute(f"CREATE TABLE logs (number INTEGER PRIMARY KEY, {', '.join(map(column, _COLUMNS))})")
        db.execute("BEGIN")
        numbered = _without_ties(events) if ordered else enumerate(seen.event for seen in events)
        rows = ((number, *_whole(event)) for number, event in numbered)
        db.executemany(f"INSERT INTO logs VALUES (?{', ?' * len(_COLUMNS)})", rows)
        db.execute("COMMIT")

    def close(self) -> None:
        self._db.close()

    def select(self, rule: Rule) -> list[Seen]:
        with self._budget():
            found = {row[0] for query in rule.selects for row in self._db.execute(f"SELECT number FROM ({query})")}
        return [self._events[number] for number in sorted(found)]

    def correlate(self, rule: Rule, since: int) -> dict[str, list[Seen]]:
        """Returns, by group, the events of matches that end at `since` or later. Call it only once on a table."""
        groups: dict[str, set[int]] = {}
        with self._budget():
            for stage in rule.stages[:-1]:
                self._db.execute(stage)
            query = f"SELECT group_keys, event_ids FROM ({rule.stages[-1]}) WHERE window_end >= ?"
            for group, ids in self._db.execute(query, (since / SECOND - 0.002,)):  # its times are in milliseconds
                groups.setdefault(group, set()).update(int(each.partition(":")[2]) for each in json.loads(ids))
        return {group: [self._events[number] for number in sorted(numbers)] for group, numbers in groups.items()}

    @contextmanager
    def _budget(self) -> Iterator[None]:
        self._deadline = time.process_time() + BUDGET_SECONDS
        self._db.set_progress_handler(self._is_late, 2000)
        try:
            yield
        except sqlite3.Error as error:
            slow = f"took more than its {BUDGET_SECONDS:g} s"
            raise RuleFailed(slow if self._is_late() else f"cannot be run: {error}") from None

    def _is_late(self) -> bool:
        return time.process_time() > self._deadline

    def _regexp(self, pattern: str, value: object) -> bool:
        if self._is_late():
            raise TimeoutError
        return value is not None and regex(pattern).search(str(value).encode()) is not None


def column(name: str) -> str:
    return f"`{name}` {'INTEGER' if name in _NUMBERS else 'TEXT COLLATE NOCASE'}"


def batches(events: Iterable[Seen]) -> Iterator[list[Seen]]:
    batch, size = [], 0
    for seen in events:
        batch.append(seen)
        size += len(seen.event.command_line or "") + len(seen.event.arguments or "")
        if len(batch) >= _BATCH_EVENTS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@lru_cache(1024)
def regex(pattern: str) -> Any:
    """Compiles a pattern with RE2, which matches in linear time whatever the pattern."""
    import re2  # most rounds have no event that gets this far

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"bad regular expression `{pattern}`: {error.args[0].decode(errors='replace')}") from None


def _without_ties(events: Sequence[Seen]) -> Iterator[tuple[int, Event]]:
    """Spaces a subject's events a millisecond apart, since a correlation orders events by time alone."""
    latest: dict[str, int] = {}
    for number, seen in sorted(enumerate(events), key=lambda pair: (pair[1].time, pair[1].entry, pair[1].place)):
        moment = latest[seen.subject] = max(seen.time, latest.get(seen.subject, 0) + MILLISECOND)
        yield number, seen.event if moment == seen.time else replace(seen.event, time=rfc3339(moment))


def _whole(event: Event) -> Iterable[object]:
    """Returns the event's values with NULs replaced by spaces, since LIKE stops at a NUL and would miss the rest."""
    if b"\\u0000" not in encode(event):
        return astuple(event)
    return (value.replace("\0", " ") if isinstance(value, str) else value for value in astuple(event))
