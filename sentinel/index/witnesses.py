"""Writes the witnesses' records, and what transcripts say of the same calls, into the tables.

Inputs and outputs stay in the ledger. The tables have their fingerprints, which are enough to compare them.
"""

import sqlite3
from collections import Counter, defaultdict

from msgspec.structs import replace

from sentinel.agents.registry import agent_named
from sentinel.agents.tool_uses import uses_of
from sentinel.agents.tools import changed_paths
from sentinel.agents.transcript_paths import words_for
from sentinel.agents.witnessing import Part, ReportedCall, Telling, canonical, fingerprint
from sentinel.index import runs
from sentinel.index.call_identity import MAX_TEXT, looks_random
from sentinel.index.files import File
from sentinel.index.schema import FOREVER
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Entry
from sentinel.model.host import Process
from sentinel.model.witness import CUT, PIPED, Configured, Gone, Listening, Lost, Refused, Report, decode_witness_record
from sentinel.shell.unparsed import may_detach

ERASED = "its report was erased in part"
TOO_LARGE = "its report was too large to be kept whole"
POSITIONS = 1 << 16  # a reported call's number is its first entry times this, plus its place in that report
_HEAD_START, _LATEST = SECOND, 10 * SECOND  # how long a call precedes an unawaited report: usually, and at most


def has_listened(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM listening WHERE channels != ''").fetchone())


def key_of(sender: Process | None) -> str | None:
    return f"{sender.pid}:{sender.started}" if sender else None


def add_record(db: sqlite3.Connection, entry: Entry) -> None:
    def add_gap(start: int, end: int, what: str, why: str, channel: str | None, whose: str | None) -> None:
        row = (entry.number, start, end, what, why, channel, whose)
        db.execute("INSERT INTO witness_gaps VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    match record := decode_witness_record(entry.body) if entry.body else None:
        case Report():
            _add_report(db, entry, record)
        case Listening():
            db.execute("INSERT INTO listening VALUES (?, ?, ?)", (entry.number, record.time, " ".join(record.channels)))
        case Gone():
            names = " ".join(record.agents), " ".join(record.unhooked)
            db.execute("INSERT INTO gone VALUES (?, ?, ?, ?)", (entry.number, record.time, *names))
        case Lost():
            add_gap(record.time, record.until, "lost", record.why, record.channel, key_of(record.sender))
        case Refused():
            add_gap(record.time, record.until, "refused", record.why, record.channel, key_of(record.sender))
        case Configured():
            row = (entry.number, record.time, record.agent, record.base, record.state, record.channel, record.why)
            db.execute("INSERT INTO configurations VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, record.since))
        case None:
            add_gap(entry.time - MINUTE, entry.time, "erased", "", None, entry.stream.hex())


def _add_report(db: sqlite3.Connection, entry: Entry, report: Report) -> None:
    if not (reported := agent_named(report.agent).read_report(report.payload)):
        return
    time = min(reported.time or report.time, report.time)
    if reported.calls and _was_overtaken(db, report, reported.calls[0], time):
        return
    began = time
    if reported.unawaited:  # the call began a moment before this came, but after the report before it
        query = "SELECT max(time) FROM signals WHERE session = ? AND time < ?"
        began = max(time - _HEAD_START, (db.execute(query, (report.session, time)).fetchone()[0] or 0) + 1)
    if _may_accuse(report):
        session = report.session if reported.about is None else reported.about
        row = (entry.number, report.agent, session, time, str(reported.signal), report.channel)
        db.execute(
            "INSERT INTO signals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, key_of(report.sender), reported.persona)
        )
    is_helper = reported.aside and reported.persona in ("", _persona_of(db, report.session))
    for position, call in enumerate(reported.calls[:POSITIONS]):
        _add_call(db, entry, report, began, position, replace(call, optional=True) if is_helper else call)


def _persona_of(db: sqlite3.Connection, session: str) -> str:
    """The kind of agent that runs the session. Its helpers, such as the one that keeps its memory, leave no record."""
    query = "SELECT persona FROM signals WHERE session = ? AND what != 'call' AND what IN ('start', 'prompt')"
    return str((db.execute(f"{query} ORDER BY time DESC LIMIT 1", (session,)).fetchone() or ("",))[0])


def _may_accuse(report: Report) -> bool:
    """Whether the report can support an accusation. A shell can add to piped reports, but cannot remove any."""
    return not report.doubt or (report.doubt == PIPED and bool(agent_named(report.agent).reporting.piped_tools))


def _was_overtaken(db: sqlite3.Connection, report: Report, call: ReportedCall, time: int) -> bool:
    """Whether this is the report of a call's start, and the report of its result has already arrived."""
    if call.ended or (call.id and not looks_random(call.id)):
        return False
    query = (
        "SELECT 1 FROM witnessed WHERE session = ? AND time > ? AND time = ended AND id IS ? AND sender = ?"
        " AND (id IS NOT NULL OR input = ?)"
    )
    asked = fingerprint(canonical(call.input))
    return bool(db.execute(query, (report.session, time - _LATEST, call.id, key_of(report.sender), asked)).fetchone())


def _add_call(db: sqlite3.Connection, entry: Entry, report: Report, time: int, at: int, call: ReportedCall) -> None:
    """Writes a reported call. A result completes the row that the report of the call's start made."""
    given = None if call.input is None else canonical(call.input)
    asked, sender = given and fingerprint(given), key_of(report.sender)
    same = "session = ? AND id IS ? AND sender = ?"
    values = (report.session, call.id, sender)
    query = (
        f"SELECT number, time FROM witnessed INDEXED BY begun_calls WHERE {same} AND ended = {FOREVER}"
        " AND (id IS NOT NULL OR input IS ?) ORDER BY command IS ? DESC, number DESC LIMIT 1"
    )
    begun = db.execute(query, (*values, asked, call.command)).fetchone() if call.ended else None
    if call.ended and not begun and looks_random(call.id):  # the process may have gone on to another session meanwhile
        query = f"SELECT number, time FROM witnessed WHERE id = ? AND +sender = ? AND +ended = {FOREVER}"
        begun = db.execute(query, (call.id, sender)).fetchone()
    number, start = begun or (entry.number * POSITIONS + at, time)
    is_cut = report.cut and CUT in f"{given}{call.output}"
    # A folder may be named by an everyday word, such as the one that every call to a subagent holds.
    words = (f"/{word}" if word.isalpha() else word for word in words_for(runs.last_start(db)))
    names_folder = any(word in (given or "") for word in words)
    row = {
        "number": number,
        "agent": report.agent,
        "session": report.session,
        "id": call.id,
        "tool": call.tool,
        "command": call.command and call.command[:MAX_TEXT],
        "paths": "\n".join(changed_paths(call.tool, call.input))[:MAX_TEXT] or None,
        "uses": "\n".join(uses_of(call.tool, call.input))[:MAX_TEXT] or None,
        "cwd": cwd if isinstance(cwd := report.payload.get("cwd"), str) else None,
        "input": asked,
        "output": None if call.output is None else fingerprint(call.output),
        "statuses": ",".join(map(str, call.statuses)),
        "time": start,
        "ended": time if call.ended else FOREVER,
        "entry": entry.number,
        "position": at,
        "channel": report.channel,
        "sender": sender,
        "doubt": ERASED if entry.resealed else report.doubt or (TOO_LARGE if is_cut else ""),
        "scripted": call.scripted,
        "owed": call.ended and _may_accuse(report) and not (call.optional or entry.resealed),
        "suspect": names_folder or call.detached or may_detach(call.command or ""),
    }
    db.execute(
        f"INSERT OR REPLACE INTO witnessed ({', '.join(row)}, claimed) VALUES ({', '.join('?' * len(row))},"
        " EXISTS (SELECT 1 FROM verdicts WHERE report = ?))",
        (*row.values(), number),
    )


class Tellings:
    """Collects fingerprints of calls from a transcript's records, held in entry `said` and parsed at `entry`."""

    def __init__(self, db: sqlite3.Connection, file: File, entry: int, said: int) -> None:
        self._db, self._file, self._entry, self._said = db, file, entry, said
        self._calls: list[tuple[int, str, str | None]] = []
        self._tellings: list[tuple[int, Telling]] = []

    def note(self, line: int, call: str, digest: str | None) -> None:
        """Notes that the line holds this call, or its result."""
        self._calls.append((line, call, digest))

    def add(self, line: int, telling: Telling) -> None:
        if telling.part is Part.TURN_END:
            row = (self._file.id, telling.time or 0, self._said, self._entry)
            self._db.execute("INSERT OR IGNORE INTO turn_ends VALUES (?, ?, ?, ?)", row)
        else:
            self._tellings.append((line, telling))

    def flush(self) -> None:
        """Writes the fingerprints, once the calls are written. Calls on one line with one id are taken in order."""
        digests: defaultdict[tuple[int, str], list[str | None]] = defaultdict(list)
        for line, call, digest in dict.fromkeys(self._calls) if self._tellings else ():
            digests[line, call].append(digest)
        counts: Counter[tuple[int, str, Part]] = Counter()
        # A record that only restates a result names its call by the id alone.
        by_id = "id = ?7 AND +file = ?8 AND NOT EXISTS (SELECT 1 FROM calls o WHERE o.id = ?7 AND o.number != c.number)"
        for line, told in self._tellings:
            digest = next(iter(digests[line, told.call][counts[line, told.call, told.part] :]), None)
            counts[line, told.call, told.part] += 1
            row = (str(told.part), told.fingerprint, told.loose, self._said, self._entry, self._file.session)
            self._db.execute(
                "INSERT OR IGNORE INTO tellings SELECT number, ?1, ?2, ?3, ?4, ?5, ?6 FROM calls c"
                f" WHERE {'digest = ?7' if digest else by_id}",
                (*row, digest) if digest else (*row, told.call, self._file.id),
            )
