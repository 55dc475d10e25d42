"""Writes what a transcript says into the tables. Writing an event twice changes nothing."""

import re
import sqlite3
from hashlib import sha256

import msgspec

from sentinel.index import runs
from sentinel.index.schema import FOREVER
from sentinel.model.calls import Call, Mention, Prompt, Replacement, Result

_decode_result = msgspec.json.Decoder(Result).decode
_COUNTED = re.compile(r"(call|tool|functions\.[\w-]+)?[_:-]?\d{1,4}")
_MAX_TEXT = 256 << 10  # twice the longest argument that Linux passes to a program
_MAX_WAITING = 256
_INSERT = (
    "INSERT INTO calls (agent, id, digest, tool, command, time, cwd, typed, copied, file, first, paths, script,"
    " entry, outcome, statuses, altered, ended) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
_UNANSWERED = (None, None, None, FOREVER)


class Batch:
    """What one entry says of calls. A new call waits for its result, so that its row is written once."""

    def __init__(self, db: sqlite3.Connection, agent: str, file: int, entry: int) -> None:
        self._db, self._agent, self._file, self._entry = db, agent, file, entry
        self._calls: dict[str, Call] = {}
        self._results: dict[str, Result] = {}

    def add_call(self, call: Call) -> None:
        heard_of = "SELECT 1 FROM calls WHERE id = ?1 UNION ALL SELECT 1 FROM orphans WHERE agent = ?2 AND id = ?1"
        new = call.id not in self._calls and is_unique(call.id)
        if new and not self._db.execute(heard_of, (call.id, self._agent)).fetchone():
            self._calls[call.id] = call
            if len(self._calls) >= _MAX_WAITING:
                self.flush()
        else:
            self.flush()
            _add_call(self._db, self._agent, self._file, self._entry, call)

    def add_result(self, result: Result) -> None:
        if result.call in self._calls and result.call not in self._results:
            self._results[result.call] = result
        else:
            self.flush()
            _add_result(self._db, self._agent, self._file, self._entry, result)

    def add_replacement(self, change: Replacement) -> None:
        self.flush()
        self._db.execute(
            "UPDATE calls SET replacement = ?1, entry = ?2 WHERE id = ?3 AND agent = ?4 AND replacement IS NOT ?1",
            (change.command[:_MAX_TEXT], self._entry, change.call, self._agent),
        )

    def flush(self) -> None:
        if self._calls:
            where, results = (self._agent, self._file, self._entry), self._results
            rows = [_row(*where, call, _digest(call, ""), results.get(call.id)) for call in self._calls.values()]
            self._db.executemany(_INSERT, rows)
            self._calls, self._results = {}, {}


def _digest(call: Call, scope: object) -> str:
    return sha256(f"{call.tool}\0{call.command}\0{scope}".encode()).hexdigest()[:12]


def _row(agent: str, file: int, entry: int, call: Call, digest: str, result: Result | None) -> tuple[object, ...]:
    command = call.command and call.command[:_MAX_TEXT]
    return (
        *(
            agent,
            call.id,
            digest,
            call.tool,
            command,
            call.time,
            call.cwd if command is not None or call.paths else None,
        ),
        *(int(call.typed), int(call.copied), file, entry),
        *("\n".join(call.paths)[:_MAX_TEXT] or None, call.script and call.script[:_MAX_TEXT], entry),
        *((*_answer(result), FOREVER if result.time is None else result.time) if result else _UNANSWERED),
    )


def _answer(result: Result) -> tuple[str, str, int]:
    return str(result.outcome), ",".join(map(str, result.statuses)), int(result.altered)


def _add_call(db: sqlite3.Connection, agent: str, file: int, entry: int, call: Call) -> None:
    # Some local models number their calls from 0 in every session, so such an id needs its time beside it.
    digest = _digest(call, "" if is_unique(call.id) or call.copied else call.time or "")
    query = "SELECT number, file, copied FROM calls WHERE id = ? AND agent = ? AND digest = ?"
    if known := db.execute(query, (call.id, agent, digest)).fetchone():
        number, owner, copied = known
        if copied and not call.copied:
            db.execute(
                "UPDATE calls SET copied = 0, file = ?, time = ?, entry = ? WHERE number = ?",
                (file, call.time, entry, number),
            )
            db.execute("DELETE FROM copies WHERE file = ? AND call = ?", (file, number))
        if owner != file:
            db.execute(
                "INSERT OR IGNORE INTO copies (file, call) VALUES (?, ?)",
                (owner if copied > call.copied else file, number),
            )
        return
    db.execute(_INSERT, _row(agent, file, entry, call, digest, None))
    if early := db.execute("SELECT result FROM orphans WHERE agent = ? AND id = ?", (agent, call.id)).fetchone():
        db.execute("DELETE FROM orphans WHERE agent = ? AND id = ?", (agent, call.id))
        _add_result(db, agent, file, entry, _decode_result(early[0]))


def _add_result(db: sqlite3.Connection, agent: str, file: int, entry: int, result: Result) -> None:
    """The latest result that says something different wins. A mere copy, with a new time, does not."""
    copied = "EXISTS (SELECT 1 FROM copies WHERE file = ?4 AND call = number)"
    query = f"SELECT max(number) FROM calls WHERE id = ?1 AND agent = ?2 AND (?3 OR +file = ?4 OR {copied})"
    (number,) = db.execute(query, (result.call, agent, is_unique(result.call), file)).fetchone()
    if number is None:
        db.execute("INSERT OR REPLACE INTO orphans VALUES (?, ?, ?)", (agent, result.call, msgspec.json.encode(result)))
        return
    db.execute(
        "UPDATE calls SET outcome = ?1, statuses = ?2, altered = ?3, ended = coalesce(?4, ended), entry = ?5"
        " WHERE number = ?6 AND (outcome, statuses, altered) IS NOT (?1, ?2, ?3)",
        (*_answer(result), result.time, entry, number),
    )


def add_prompt(db: sqlite3.Connection, file: int, prompt: Prompt) -> None:
    db.execute("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?)", (file, prompt.time, prompt.expands))


def add_mention(db: sqlite3.Connection, agent: str, entry: int, mention: Mention) -> None:
    started = runs.last_start(db) if mention.project else None
    if started and any(f"{mention.project}/".startswith(f"{project}/") for project in started.excluded):
        return
    db.execute("INSERT OR IGNORE INTO mentions VALUES (?, ?, ?, ?)", (agent, mention.session, mention.time, entry))


def is_unique(call: str) -> bool:
    return not _COUNTED.fullmatch(call)
