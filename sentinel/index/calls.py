"""Writes what a transcript says into the tables. Writing an event twice changes nothing."""

import sqlite3
from hashlib import sha256

import msgspec

from sentinel.index.schema import FOREVER
from sentinel.model.calls import Call, Mention, Prompt, Replacement, Result

_decode_result = msgspec.json.Decoder(Result).decode
_MAX_TEXT = 256 << 10  # twice the longest argument that Linux passes to a program


def digest_of(call: Call) -> str:
    return sha256(f"{call.tool}\0{call.command}".encode()).hexdigest()[:12]


def add_call(db: sqlite3.Connection, agent: str, file: int, entry: int, call: Call) -> None:
    digest = digest_of(call)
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
            db.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", (owner if copied > call.copied else file, number))
        return
    command = call.command and call.command[:_MAX_TEXT]
    db.execute(
        "INSERT INTO calls (agent, id, digest, tool, command, time, cwd, typed, copied, file, first, entry, ended)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(agent, call.id, digest, call.tool, command, call.time, None if command is None else call.cwd),
            *(call.typed, call.copied, file, entry, entry, FOREVER),
        ),
    )
    if early := db.execute("SELECT result FROM orphans WHERE agent = ? AND id = ?", (agent, call.id)).fetchone():
        db.execute("DELETE FROM orphans WHERE agent = ? AND id = ?", (agent, call.id))
        add_result(db, agent, entry, _decode_result(early[0]))


def add_result(db: sqlite3.Connection, agent: str, entry: int, result: Result) -> None:
    """The latest result that says something different wins. A mere copy, with a new time, does not."""
    values = (str(result.outcome), ",".join(map(str, result.statuses)), result.altered)
    changed = db.execute(
        "UPDATE calls SET outcome = ?1, statuses = ?2, altered = ?3, ended = coalesce(?4, ended), entry = ?5"
        " WHERE id = ?6 AND agent = ?7 AND (outcome, statuses, altered) IS NOT (?1, ?2, ?3)",
        (*values, result.time, entry, result.call, agent),
    ).rowcount
    if (
        not changed
        and not db.execute("SELECT 1 FROM calls WHERE id = ? AND agent = ?", (result.call, agent)).fetchone()
    ):
        db.execute("INSERT OR REPLACE INTO orphans VALUES (?, ?, ?)", (agent, result.call, msgspec.json.encode(result)))


def add_replacement(db: sqlite3.Connection, agent: str, entry: int, change: Replacement) -> None:
    db.execute(
        "UPDATE calls SET replacement = ?1, entry = ?2 WHERE id = ?3 AND agent = ?4 AND replacement IS NOT ?1",
        (change.command[:_MAX_TEXT], entry, change.call, agent),
    )


def add_prompt(db: sqlite3.Connection, file: int, prompt: Prompt) -> None:
    db.execute("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?)", (file, prompt.time, prompt.expands))


def add_mention(db: sqlite3.Connection, agent: str, entry: int, mention: Mention) -> None:
    db.execute("INSERT OR IGNORE INTO mentions VALUES (?, ?, ?, ?)", (agent, mention.session, mention.time, entry))
