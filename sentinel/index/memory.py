"""Writes the versions of memory files, and what is sealed about them, into the tables."""

import sqlite3

import msgspec

from sentinel.agents.base import Role
from sentinel.index.files import File
from sentinel.model.entries import Entry
from sentinel.model.files import Deleted, FileRecord, Seen
from sentinel.model.memory import Authors, Checked, Policy, Projects, decode_memory_record


def add_change(db: sqlite3.Connection, file: File, entry: Entry, record: FileRecord) -> None:
    """Records a new version of a memory file: its content as one whole look found it, or its deletion."""
    if file.place.role is not Role.MEMORY or not isinstance(record, Seen | Deleted):
        return
    deleted = isinstance(record, Deleted)
    state = (file.last, 0 if deleted else file.history.size, deleted)
    query = "SELECT generation, size, deleted FROM versions WHERE file = ? ORDER BY entry DESC LIMIT 1"
    if (last := db.execute(query, (file.id,)).fetchone()) == state:
        return
    if isinstance(record, Seen):
        stamps = (record.fingerprint.ctime_ns, record.fingerprint.mtime_ns)
        changed, modified = (max(min(stamp // 1000, entry.time), 0) for stamp in stamps)
        where = record.target
    else:
        changed, modified, where = entry.time, entry.time, record.folder
    db.execute(
        "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, 0, NULL)",
        (entry.number, file.id, *state, entry.time, changed, modified, last is None, where),
    )


def add_record(db: sqlite3.Connection, entry: Entry) -> None:
    match decode_memory_record(entry.body or b""):
        case Policy():
            db.execute("INSERT INTO policies VALUES (?, ?, ?)", (entry.number, entry.time, entry.body))
        case Projects(folders=folders):
            db.executemany(
                "INSERT INTO projects VALUES (?1, ?2, ?3) ON CONFLICT (base) DO UPDATE SET worked = ?2",
                [(base, worked, entry.time) for base, worked in folders.items()],
            )
        case Authors(authors=authors):
            db.executemany(
                "UPDATE versions SET author = ?, ruled = ?, queued = ?, session = ? WHERE entry = ?",
                [(msgspec.json.encode(a), entry.number, a.queued, a.session, a.version) for a in authors],
            )
        case Checked(vault=vault):
            db.execute(
                "INSERT INTO checks VALUES (?1, ?2, ?3, ?4, ?2)"
                " ON CONFLICT (vault) DO UPDATE SET entry = ?2, time = ?3, body = ?4",
                (vault, entry.number, entry.time, entry.body),
            )
