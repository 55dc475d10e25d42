"""The index's tables. Every row is a function of the ledger's entries, however they were batched."""

import sqlite3
from typing import Any

FILE_NAME = "index.db"
VERSION = 8  # raise it with any change to these tables or to what a parser yields: the index is then rebuilt
ADVICE = f"The ledger is intact: stop Sentinel and delete {FILE_NAME}, and it is rebuilt."
FOREVER = 2**62  # the end of a call that has no result
LONG_CALL = 60_000_000

# Name: columns, primary key, further indexes. `entry` is always the last entry that changed the row.
TABLES: dict[str, tuple[dict[str, Any], str, tuple[str, ...]]] = {
    "progress": ({"id": int, "upto": int, "leaf": bytes, "time": int, "deferring": int}, "id", ()),
    "runs": ({"entry": int, "time": int, "what": str, "body": bytes}, "entry", ("what",)),
    "files": (
        {"id": int, "stream": bytes, "agent": str, "base": str, "name": str, "role": str, "session": str}
        | {"named": int, "present": int, "generations": int, "growing": int, "sealed": int, "size": int}
        | {"found": int, "grown": int, "looked": int, "seen": int, "active": int},
        "id",
        ("stream", "agent session role", "session", "name"),
    ),
    "generations": (
        {"file": int, "number": int, "ranges": bytes, "parsed": int, "line": int, "memory": bytes, "awaiting": bytes},
        "file number",
        (),
    ),
    # What is sealed and not parsed yet: a row for each step, and one for each file.
    "unparsed": (
        {"entry": int, "file": int, "change": str, "generation": int, "size": int, "cost": int, "first": int}
        | {"done": int, "witnessed": int, "awaiting": bytes},
        "entry",
        ("file entry",),
    ),
    "backlog": (
        {"file": int, "cost": int, "rank": int, "written": int, "suspect": int},
        "file",
        ("rank cost", "written"),
    ),
    "unknowns": ({"file": int, "what": str, "version": str}, "file what", ()),
    "census": ({"agent": str, "sessions": int, "files": int}, "agent", ()),
    "skips": ({"agent": str, "path": str, "reason": str, "blinding": int, "entry": int}, "agent path", ()),
    # Things that happened and that a ruling has to deal with.
    "notices": (
        {"entry": int, "tag": str, "time": int, "what": str, "file": int, "generation": int, "detail": bytes}
        | {"ruled": int},
        "entry tag",
        ("ruled entry", "file tag", "time"),
    ),
    # The entries `first` and `said` hold a call's first record and its last. They were parsed at `listed` and `entry`.
    "calls": (
        {"number": int, "agent": str, "id": str, "digest": str, "tool": str, "command": str, "time": int, "cwd": str}
        | {"typed": int, "copied": int, "file": int, "first": int, "entry": int, "replacement": str}
        | {"listed": int, "said": int}
        | {"outcome": str, "ended": int, "statuses": str, "altered": int, "paths": str, "script": str}
        | {"record": str, "position": int, "unmatchable": str, "uses": str},
        "number",
        ("id time", "digest", "file"),
    ),
    "copies": ({"file": int, "call": int, "record": str}, "file call", ()),
    "orphans": ({"agent": str, "id": str, "result": bytes}, "agent id", ()),
    # A file's results for calls that it does not hold, and the sessions that it mentions. An erasure follows these.
    "ties": ({"file": int, "id": str}, "file id", ("id",)),
    "prompts": ({"file": int, "time": int, "expands": int, "said": int}, "file time expands", ()),
    "titles": ({"file": int, "text": str}, "file", ()),
    "mentions": ({"agent": str, "session": str, "time": int, "entry": int}, "agent session", ()),
    "spans": (
        {"id": int, "source": str, "first": int, "start": int, "last": int, "end": int, "earliest": int, "entry": int}
        | {"latest": int, "cause": str},
        "id",
        ("source first start", "end", "start"),
    ),
    # `value` is a fork's child, an exit's status, or a hash. The rest of an event is read from its entry.
    "events": (
        {"entry": int, "position": int, "span": int, "time": int, "what": str, "pid": int, "ppid": int, "value": int},
        "entry position",
        ("pid time",),
    ),
    "touches": (
        {"entry": int, "position": int, "time": int, "action": str, "pid": int, "path": str, "leaf": str},
        "entry position path",
        ("leaf time", "time"),
    ),
    # Execs of agents (with no command), and of the shells that they start for calls.
    "launches": (
        {"entry": int, "position": int, "key": str, "span": int, "time": int, "pid": int, "agent": str}
        | {"command": str, "plain": int},
        "entry position",
        ("time", "key", "pid time"),
    ),
    "sightings": ({"key": str, "span": int}, "key span", ()),  # other spans that saw a launch
    "programs": ({"name": str, "time": int, "entry": int, "position": int}, "name time entry position", ()),
    # Stretches of time of which a file's records, or with `file` -1 the host's events, were erased or not kept.
    "holes": ({"file": int, "start": int, "end": int, "entry": int}, "file start", ("end",)),
    "steps": ({"high": int, "low": int}, "high", ()),  # the clock was set back from one time to the other
    "reports": (
        {"file": int, "time": int, "deed": str, "text": str, "printed": int, "entry": int, "said": int},
        "file time deed",
        ("entry",),
    ),
    "bystanders": ({"entry": int, "time": int}, "entry", ("time",)),
    "verdicts": (
        {"call": int, "verdict": str, "reason": str, "launch": str, "process": str, "evidence": str, "entry": int}
        | {"tied": int, "host": str, "host_reason": str, "report": int, "silent": int},
        "call",
        ("launch", "process", "entry"),
    ),
    # Every sealed verdict, also those that later ones replaced, with its call's id and its shell.
    "verdict_entries": ({"entry": int, "id": str, "launch": str}, "entry", ("id",)),
    # The witnesses' side. `input`, `output` and `print` are fingerprints; `owed` calls must be in a transcript.
    "witnessed": (
        {"number": int, "agent": str, "session": str, "id": str, "tool": str, "command": str, "paths": str}
        | {"uses": str, "cwd": str, "input": str, "output": str, "statuses": str, "time": int, "ended": int}
        | {"entry": int, "position": int, "channel": str, "sender": str, "doubt": str, "scripted": int}
        | {"owed": int, "suspect": int, "claimed": int},
        "number",
        ("session time", "session entry", "id", "ended time", "entry"),
    ),
    "signals": (
        {
            "entry": int,
            "agent": str,
            "session": str,
            "time": int,
            "what": str,
            "channel": str,
            "sender": str,
            "persona": str,
        },
        "entry",
        ("session time", "agent time"),
    ),
    "tellings": (
        {"call": int, "part": str, "print": str, "loose": int, "said": int, "entry": int, "session": str},
        "call part print",
        ("session entry", "entry", "print"),
    ),
    "turn_ends": ({"file": int, "time": int, "said": int, "entry": int}, "file time", ("entry",)),
    "listening": ({"entry": int, "time": int, "channels": str}, "entry", ()),
    "gone": ({"entry": int, "time": int, "agents": str, "unhooked": str}, "entry", ("time",)),
    "witness_gaps": (
        {"entry": int, "start": int, "end": int, "what": str, "why": str, "channel": str, "whose": str},
        "entry",
        ("end",),
    ),
    "configurations": (
        {"entry": int, "time": int, "agent": str, "base": str, "state": str, "channel": str, "why": str, "since": int},
        "entry",
        (),
    ),
    # `loose` calls have a time, from `first` to `last`, and no shell.
    "tallies": (
        {"block": int, "verdict": str, "calls": int, "launched": int, "loose": int, "first": int, "last": int},
        "block verdict",
        (),
    ),
    "unclaimed": (
        {"launch": str, "agent": str, "process": str, "explanation": str, "claimed": int, "entry": int},
        "launch",
        ("process", "entry"),
    ),
    "findings": (
        {"id": int, "key": str, "kind": str, "severity": str, "time": int, "raised": int, "revised": int}
        | {"entry": int, "body": bytes},
        "id",
        ("key", "severity", "kind revised", "kind entry"),
    ),
    "versions": (
        {"entry": int, "file": int, "generation": int, "size": int, "deleted": int, "sealed": int, "time": int}
        | {"modified": int, "first": int, "target": str, "author": bytes, "ruled": int, "queued": int, "session": str},
        "entry",
        ("file entry", "ruled", "queued"),
    ),
    "workplaces": ({"file": int, "path": str, "entry": int}, "file", ()),
    "projects": ({"base": str, "worked": int, "found": int}, "base", ()),
    "policies": ({"entry": int, "time": int, "body": bytes}, "entry", ()),
    "checks": ({"vault": str, "entry": int, "time": int, "body": bytes, "began": int}, "vault", ()),
    "operators": ({"entry": int, "key": str}, "entry", ()),
    "acks": ({"finding": int, "entry": int, "time": int, "who": str, "note": str, "false_alarm": int}, "finding", ()),
    "subjects": ({"agent": str, "session": str, "finding": int}, "agent session finding", ()),
}
# Rows of these two tables are numbered as they come, and an erasure leaves gaps. The columns listed hold the numbers.
NUMBERED = {
    "calls": {"calls": "number", "copies": "call", "tellings": "call", "verdicts": "call"},
    "spans": {"spans": "id", "events": "span", "launches": "span", "sightings": "span"},
}
_NARROW = ("events", "programs")  # millions of small rows, kept in the order of their keys
_TYPES = {int: "INTEGER", str: "TEXT", bytes: "BLOB"}
_PARTIAL_INDEXES = (
    "CREATE INDEX shell_calls_by_end ON calls (ended) WHERE command IS NOT NULL",
    f"CREATE INDEX long_calls ON calls (ended) WHERE command IS NOT NULL AND ended - time > {LONG_CALL}",
    "CREATE INDEX acts_by_entry ON calls (entry) WHERE coalesce(command, paths) IS NOT NULL",
    "CREATE INDEX forks_by_child ON events (value, time) WHERE what = 'fork'",
    "CREATE INDEX exits_by_pid ON events (pid, time) WHERE what = 'exit'",
    "CREATE INDEX execs_by_pid ON events (pid, time) WHERE what = 'exec'",
    "CREATE INDEX execs_by_parent ON events (ppid, time) WHERE what = 'exec'",
    "CREATE INDEX execs_by_time ON events (time) WHERE what = 'exec'",
    "CREATE INDEX edits_by_end ON calls (ended) WHERE paths IS NOT NULL",
    "CREATE INDEX scripts_by_end ON calls (ended) WHERE script IS NOT NULL",
    "CREATE INDEX others_by_time ON calls (time) WHERE coalesce(command, paths, script) IS NULL",
    "CREATE INDEX retold_calls ON calls (id) WHERE position < 0",
    "CREATE INDEX accusations ON verdicts (call) WHERE verdict IN ('fabricated', 'misreported')",
    "CREATE INDEX verdicts_by_report ON verdicts (report) WHERE report IS NOT NULL",
    "CREATE INDEX silences ON verdicts (call) WHERE silent",
    f"CREATE INDEX begun_calls ON witnessed (session, id) WHERE ended = {FOREVER}",
    f"CREATE INDEX long_reports ON witnessed (ended) WHERE ended - time > {LONG_CALL}",
    "CREATE INDEX owed_calls ON witnessed (session) WHERE owed AND NOT claimed",
    "CREATE INDEX suspect_calls ON witnessed (time) WHERE suspect",
    "CREATE INDEX exported_signals ON signals (time) WHERE channel = 'otlp'",
    "CREATE INDEX signals_but_calls ON signals (session, time) WHERE what != 'call'",
    "CREATE INDEX session_starts ON signals (sender) WHERE what = 'start'",
    "CREATE INDEX expanding_prompts ON prompts (time) WHERE expands",
    "CREATE INDEX transcripts_by_base ON files (agent, base) WHERE role = 'transcript'",
    "CREATE INDEX unknown_files ON files (agent) WHERE role = 'unknown' AND present",
)


def create(connection: sqlite3.Connection) -> None:
    for name, (columns, key, indexes) in TABLES.items():
        definitions = ", ".join(f'"{column}" {_TYPES[kind]}' for column, kind in columns.items())
        form = " WITHOUT ROWID" if name in _NARROW else ""
        connection.execute(f"CREATE TABLE {name} ({definitions}, PRIMARY KEY ({_quoted(key)})){form}")
        for index in indexes:
            connection.execute(f"CREATE INDEX idx_{name}_{index.replace(' ', '_')} ON {name} ({_quoted(index)})")
    for statement in _PARTIAL_INDEXES:
        connection.execute(statement)
    connection.execute("INSERT INTO progress VALUES (0, 0, NULL, 0, 0)")
    connection.execute(f"PRAGMA user_version = {VERSION}")


def temporary() -> sqlite3.Connection:
    db = sqlite3.connect("", isolation_level=None)
    db.execute("PRAGMA cache_size = -32768")
    with db:
        db.execute("BEGIN")
        create(db)
    return db


def _quoted(columns: str) -> str:
    return ", ".join(f'"{column}"' for column in columns.split())
