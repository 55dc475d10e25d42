"""The rows of the SQLite export, with the numbers that link them. `sqlite_export` declares the tables."""

import shlex
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from sentinel.agents.naming import unwrapped
from sentinel.agents.shown_names import shown_name
from sentinel.index import listing
from sentinel.index.history import Threads
from sentinel.index.sessions import Scope
from sentinel.investigate import filters
from sentinel.investigate.conversation import JudgedCalls, turns, within
from sentinel.investigate.footprint import Footprint
from sentinel.investigate.named_calls import actor_call, named_calls
from sentinel.investigate.records import Happening, Moment, TableRows
from sentinel.investigate.timeline import Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.entries import MAX_BODY
from sentinel.model.findings import Severity
from sentinel.model.views import FindingView, Selection, SessionView

_BATCH_ROWS, _BATCH_TEXT = 1000, 1 << 20

_Row = tuple[str, dict[str, Any]]  # a table's name, and the values by column


def tabulate(db: sqlite3.Connection, ledger: Reader, selection: Selection) -> Iterator[TableRows]:
    """Yields the export's rows in batches. A row may refer to a row that the selection leaves out."""
    return _batches(_Tables(db, ledger, filters.whole_sessions(db, selection)).rows())


class _Tables:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, selection: Selection) -> None:
        self._db, self._ledger, self._selection, self._scope = db, ledger, selection, Scope(db, selection)
        self._findings = filters.findings(db, selection, everything=True)
        self._sessions = self._chosen_sessions()
        self._session_ids: dict[tuple[str | None, str | None], int] = {
            (each.agent, each.id): number for number, each in enumerate(self._sessions, 1)
        }
        self._file_ids: dict[str | None, int] = {}  # if two files have had one path, the later file

    def rows(self) -> Iterator[_Row]:
        return chain(
            self._of_sessions(),
            self._files(),
            self._turns(),
            self._calls(),
            self._alarms(),
            self._events(),
            self._footprint(),
        )

    def _chosen_sessions(self) -> list[SessionView]:
        """A session that was idle in the chosen time is there too if something happened to it then."""
        wanted = {each.id for each in filters.sessions(self._db, self._selection)}
        wanted.update(session for finding in self._findings for session in finding.sessions)
        known = listing.list_sessions(self._db)
        return [each for each in known if each.id in wanted and self._scope.has(each.agent, each.id)]

    def _of_sessions(self) -> Iterator[_Row]:
        for number, each in enumerate(self._sessions, 1):
            yield "sessions", {"id": number, "name": each.id} | _fields(each, "agent project trust last_active")

    def _files(self) -> Iterator[_Row]:
        query = "SELECT id, base || '/' || name, agent, session, role, present, generations, size FROM files ORDER BY 1"
        for number, path, agent, session, role, present, generations, size in self._db.execute(query):
            owner = self._session_ids.get((shown_name(agent), session))
            if owner or (session is None and self._scope.has(agent, None)):
                self._file_ids[path] = number
                row = {"id": number, "name": path, "session": owner, "agent": agent, "role": role}
                yield "files", row | {"present": present, "generations": generations, "bytes": size}

    def _turns(self) -> Iterator[_Row]:
        threads = Threads(self._db, self._ledger)
        for number, session in enumerate(self._sessions, 1):
            calls = JudgedCalls(listing.list_calls(self._db, session.id))
            for thread in threads.of_session(session.id):
                if not thread.is_transcript or shown_name(thread.file.history.location.agent) != session.agent:
                    continue
                for turn in within(turns(thread, calls, threads.withdrawn(thread), everything=False), self._selection):
                    row = _fields(turn, "time kind text tool fate generation line")
                    row |= {"session": number, "file": thread.file.id, "call": turn.call_number}
                    row["removed"] = bool(turn.fate and turn.fate.is_loss)
                    yield "turns", row | {"finding": turn.cause.finding if turn.cause else None}

    def _calls(self) -> Iterator[_Row]:
        for call in filters.calls(self._db, self._ledger, self._selection):
            row = {"id": call.number, "name": call.id, "session": self._session_ids.get((call.agent, call.session))}
            yield "calls", row | _fields(call, "agent time tool command verdict reason evidence")

    def _alarms(self) -> Iterator[_Row]:
        by_name = {session: number for (_, session), number in self._session_ids.items()}
        for finding in self._findings:
            yield "findings", self._finding(finding)
            for session in finding.sessions:
                number = self._session_ids.get((finding.agent, session)) or by_name.get(session)
                yield "finding_sessions", {"finding": finding.id, "session": number}
            for path in finding.paths:
                yield "finding_files", {"finding": finding.id, "file": self._file_ids.get(path)}
        for finding_id, call in sorted(set(named_calls(self._db, self._ledger, self._findings))):
            yield "finding_calls", {"finding": finding_id, "call": call}

    def _finding(self, finding: FindingView) -> dict[str, Any]:
        actor, ack = finding.actor, finding.acknowledged
        row = _fields(finding, "id kind severity time last raised count summary explanation agent commands paths")
        row |= _fields(finding, "lost_records changed_records inferred drill guess evidence")
        return row | {
            "session": self._session_ids.get((finding.agent, finding.session)),
            "open": finding.severity is not Severity.INFO and not ack,
            "actor_pid": actor.pid if actor else None,
            "actor_command": (shlex.join(unwrapped(actor.argv)) or actor.exe) if actor else None,
            "actor_call": actor_call(self._db, actor),
            "acknowledged": ack.time if ack else None,
            "acknowledged_by": ack.by if ack else None,
            "note": ack.note if ack else None,
            "false_alarm": bool(ack and ack.false_alarm),
        }

    def _events(self) -> Iterator[_Row]:
        wanted = replace(self._selection, kinds=(Happening.PROCESS, Happening.FILE, Happening.GAP))
        for moment in Timeline(self._db, self._ledger, wanted):
            if moment.kind is Happening.GAP:
                yield "gaps", _fields(moment, "time end text evidence")
                continue
            row = _fields(moment, "time agent pid evidence")
            row |= {"session": self._session_ids.get((moment.agent, moment.session)), "call": moment.call_number}
            if moment.kind is Happening.FILE:
                yield "file_changes", row | _fields(moment, "text path") | {"file": self._file_ids.get(moment.path)}
            else:
                yield "processes", row | _process(moment)

    def _footprint(self) -> Iterator[_Row]:
        for step in Footprint(self._db, self._ledger, self._selection).steps():
            row = _fields(step, "time action target source sensitive sent files pid own agent evidence")
            row |= {"session": self._session_ids.get((step.agent, step.session)), "call": step.call_number}
            yield "footprint", row | {"program": step.by}


def _process(moment: Moment) -> dict[str, Any]:
    row = {"id": _exec_id(moment.process), "parent": _exec_id(moment.parent), "command": moment.text}
    return row | _fields(moment, "end ppid status depth own") | {"unrecorded": bool(moment.reason)}


def _exec_id(name: str | None) -> int | None:
    """Turns an exec's name, `entry.position`, into a unique number. A position is always below MAX_BODY."""
    if name is None:
        return None
    entry, position = name.split(".")
    return int(entry) * MAX_BODY + int(position)


def _fields(record: object, names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names.split()}


def _batches(rows: Iterable[_Row]) -> Iterator[TableRows]:
    waiting: dict[str, TableRows] = {}
    size = 0
    for table, row in rows:
        batch = waiting.get(table) or waiting.setdefault(table, TableRows(table, tuple(row), []))
        batch.rows.append(tuple(row.values()))
        size += sum(len(value) for value in row.values() if isinstance(value, str))
        if len(batch.rows) >= _BATCH_ROWS or size >= _BATCH_TEXT:
            yield from waiting.values()
            waiting, size = {}, 0
    yield from waiting.values()
