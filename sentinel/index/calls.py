"""Writes what a transcript says into the tables. Writing an event twice changes nothing."""

import sqlite3
from typing import Any

import msgspec

from sentinel.agents.base import Memory
from sentinel.index import call_identity, runs
from sentinel.index.call_identity import HELD, MAX_TEXT, RETOLD, Known, looks_random
from sentinel.index.files import File
from sentinel.index.schema import FOREVER
from sentinel.model.calls import Call, Mention, Prompt, Replacement, Result

_decode_result = msgspec.json.Decoder(Result).decode
_MAX_WAITING = 256
_MAX_OPEN = 64
_OPEN = "open calls"  # in a file's `Memory`, those that await a result: [id, digest, record, is a copy]
_INSERT = (
    "INSERT INTO calls (agent, id, digest, tool, command, time, cwd, typed, copied, file, first, paths, script, entry,"
    " record, position, unmatchable, uses, listed, said, outcome, statuses, altered, ended)"
    f" VALUES ({', '.join('?' * 24)})"
)
_TIE = "INSERT OR IGNORE INTO ties VALUES (?, ?)"
_UNANSWERED = (None, None, None, FOREVER)


class Batch:
    """What one entry says of calls. A new call waits for its result, so that its row is written once."""

    def __init__(self, db: sqlite3.Connection, file: File, entry: int, said: int, memory: Memory) -> None:
        """The entry `said` holds the records, and they are parsed at `entry`."""
        location = file.history.location
        self._db, self._agent, self._file, self._entry = db, location.agent, file.id, entry
        self._said = said
        self._file_name = call_identity.lasting_name(location.name, file.place.session)
        self._open: list[list[Any]] = memory.setdefault(_OPEN, [])
        self._waiting: dict[str, tuple[Call, str]] = {}  # by id, with its digest
        self._results: dict[str, Result] = {}  # of those, by digest
        self._last: tuple[int, str, str] | None = None  # the line, id and digest of the latest call

    def add_call(self, call: Call, line: int) -> str:
        digest = call_identity.digest_of(call, self._agent, self._file_name)
        heard_of = "SELECT 1 FROM calls WHERE id = ?1 UNION ALL SELECT 1 FROM orphans WHERE agent = ?2 AND id = ?3"
        values = (call.id, self._agent, self._orphan(call.id))
        if call.id not in self._waiting and not self._db.execute(heard_of, values).fetchone():
            self._waiting[call.id] = call, digest
            if len(self._waiting) >= _MAX_WAITING:
                self.flush()
        else:
            self.flush()
            if known := call_identity.find(self._db, self._agent, self._file, call, digest):
                digest = self._told_again(known, call, digest)
            else:
                self._insert(call, digest)
        self._last = line, call.id, digest
        if not call.copied:  # what was copied here before it has had every result that it will get
            self._open[:] = [each for each in self._open if not each[3]]
        if all(digest != each[1] for each in self._open):
            self._open.append([call.id[:200], digest, call.record and call.record[:200], call.copied])
            del self._open[:-_MAX_OPEN]
        return digest

    def add_result(self, result: Result, line: int) -> str | None:
        digest = self._answered(result, line)
        self._open[:] = [each for each in self._open if each[1] != digest]
        if digest and self._waiting.get(result.call, (None, None))[1] == digest and digest not in self._results:
            self._results[digest] = result
            return digest
        self.flush()
        if digest:
            self._update(digest, result)
        else:
            orphan = (self._agent, self._orphan(result.call), msgspec.json.encode(result))
            self._db.execute("INSERT OR REPLACE INTO orphans VALUES (?, ?, ?)", orphan)
        return digest

    def add_replacement(self, change: Replacement) -> None:
        self.flush()
        digest = next((each[1] for each in self._open if each[0] == change.call), None) or self._latest(change.call)
        self._db.execute(
            "UPDATE calls SET replacement = ?1, entry = ?2, said = ?4 WHERE digest = ?3 AND replacement IS NOT ?1",
            (change.command[:MAX_TEXT], self._entry, digest, self._said),
        )

    def begin_turn(self) -> None:
        """Forgets the open calls, so that one which was cut short cannot take the result of the next with its id."""
        self._open.clear()

    def flush(self) -> None:
        rows = [self._row(call, digest, self._results.get(digest)) for call, digest in self._waiting.values()]
        if rows:
            self._db.executemany(_INSERT, rows)
            self._waiting, self._results = {}, {}

    def _answered(self, result: Result, line: int) -> str | None:
        """The digest of the call that the result is for. Calls that share an id are answered in their order."""
        if self._last and self._last[:2] == (line, result.call):
            return self._last[2]
        awaiting = [each for each in self._open if each[0] == result.call]
        if result.command is not None and (digest := self._latest(result.call, result.time, result.command)):
            return digest
        named = [each for each in awaiting if result.record and each[2] == result.record]
        return (named or awaiting)[0][1] if awaiting else self._latest(result.call, result.time)

    def _latest(self, call: str, time: int | None = None, command: str | None = None) -> str | None:
        self.flush()
        values = {"id": call, "agent": self._agent, "file": self._file, "time": time or FOREVER, "command": command}
        same = "id = :id AND agent = :agent AND (:command IS NULL OR command = :command)"
        for condition in (f"{HELD} AND time <= :time", HELD, "1"):
            if condition == "1":  # in any file
                self._db.execute(_TIE, (self._file, self._orphan(call)))
                if not looks_random(call):
                    break
            query = f"SELECT digest FROM calls WHERE {same} AND {condition} ORDER BY time DESC, number DESC LIMIT 1"
            if row := self._db.execute(query, values).fetchone():
                return str(row[0])
        return None

    def _orphan(self, call: str) -> str:
        return call if looks_random(call) else f"{self._file} {call}"

    def _insert(self, call: Call, digest: str) -> None:
        db, key = self._db, (self._agent, self._orphan(call.id))
        db.execute(_INSERT, self._row(call, digest, None))
        if call.retold and not call.copied:  # it was changed since it was asked for, and this is what runs
            self._open[:] = [each for each in self._open if each[0] != call.id]
        if early := db.execute("SELECT result FROM orphans WHERE agent = ? AND id = ?", key).fetchone():
            db.execute("DELETE FROM orphans WHERE agent = ? AND id = ?", key)
            self._update(digest, _decode_result(early[0]))

    def _told_again(self, known: Known, call: Call, digest: str) -> str:
        """Records a repeat of a known call and returns its digest. An original replaces a copy that was read first."""
        db, holder = self._db, (self._file, known.number, call.record)
        if known.copied and not call.copied and not call.retold:
            db.execute(
                "UPDATE calls SET copied = 0, file = ?, time = ?, entry = ?, digest = ?, record = ?, position = ?,"
                " said = ? WHERE number = ?",
                (self._file, call.time, self._entry, digest, call.record, call.position, self._said, known.number),
            )
            db.execute("DELETE FROM copies WHERE file = ? AND call = ?", (self._file, known.number))
            holder = (known.file, known.number, known.record)
        else:
            digest = known.digest
        if known.file != self._file:
            db.execute("INSERT OR IGNORE INTO copies VALUES (?, ?, ?)", holder)
        if not call.unmatchable and not call.retold:
            query = "UPDATE calls SET unmatchable = NULL, entry = ?, said = ? WHERE number = ?"
            db.execute(f"{query} AND unmatchable IS NOT NULL", (self._entry, self._said, known.number))
        return digest

    def _update(self, digest: str, result: Result) -> None:
        """Stores a call's result if it differs from the last. A mere copy with a new time changes nothing."""
        self._db.execute(
            "UPDATE calls SET outcome = ?1, statuses = ?2, altered = ?3, ended = coalesce(?4, ended), entry = ?5,"
            " said = ?9 WHERE digest = ?6 AND (outcome, statuses, altered) IS NOT (?1, ?2, ?3)"
            " AND (?7 OR file = ?8 OR outcome IS NULL OR ?4 IS NULL OR ?4 <= ended)",
            (*_answer(result), result.time, self._entry, digest, looks_random(result.call), self._file, self._said),
        )

    def _row(self, call: Call, digest: str, result: Result | None) -> tuple[object, ...]:
        command = call.command and call.command[:MAX_TEXT]
        cwd = call.cwd if command is not None or call.paths or call.uses else None
        paths, script = "\n".join(call.paths)[:MAX_TEXT] or None, call.script and call.script[:MAX_TEXT]
        asked = (self._agent, call.id, digest, call.tool, command, call.time, cwd, int(call.typed), int(call.copied))
        filed = (self._file, self._said, paths, script, self._entry)
        uses = "\n".join(call.uses)[:MAX_TEXT] or None
        identity = (call.record, RETOLD if call.retold else call.position, call.unmatchable, uses)
        answer = (*_answer(result), FOREVER if result.time is None else result.time) if result else _UNANSWERED
        return asked + filed + identity + (self._entry, self._said) + answer


def _answer(result: Result) -> tuple[str, str, int]:
    return str(result.outcome), ",".join(map(str, result.statuses)), int(result.altered)


def add_prompt(db: sqlite3.Connection, file: int, said: int, prompt: Prompt) -> None:
    db.execute("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?, ?)", (file, prompt.time, prompt.expands, said))


def add_mention(db: sqlite3.Connection, file: File, entry: int, mention: Mention) -> None:
    started = runs.last_start(db) if mention.project else None
    if started and any(f"{mention.project}/".startswith(f"{project}/") for project in started.excluded):
        return
    row = (file.history.location.agent, mention.session, mention.time, entry)
    db.execute("INSERT OR IGNORE INTO mentions VALUES (?, ?, ?, ?)", row)
    db.execute(_TIE, (file.id, mention.session))
