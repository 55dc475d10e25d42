"""Decides whether a ledger can be trusted. It believes no stored value that it can derive again."""

import sqlite3
import struct
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import msgspec

from sentinel.ledger import database, merkle
from sentinel.ledger.leaf import hash_leaf
from sentinel.ledger.note import Checkpoint, Verifier, open_checkpoint
from sentinel.ledger.reader import Log, Reader
from sentinel.model.entries import STREAM_ID_SIZE, Entry, Kind
from sentinel.model.erasure import Reason
from sentinel.model.errors import SentinelError, Tampered
from sentinel.system.sqlite_files import READ_ERRORS
from sentinel.verify.logs import SignedLog, check_first_entry


@dataclass(frozen=True)
class Verified:
    """A summary of a ledger that passed every check. Only `verify` creates it."""

    entries: int
    plain_bytes: int
    last_time: int
    erased: tuple[int, ...]
    logs: tuple[SignedLog, ...]


def verify(reader: Reader, use: Callable[[Iterator[Entry]], object] | None = None) -> Verified:
    """Raises Tampered, or SentinelError if the ledger cannot be read. Call it inside a snapshot.

    `use` may take the entries as they pass, to spare a second reading. It keeps its own failures to itself, since
    whatever is raised in here is laid to the ledger. The entries end early where the ledger fails a check.
    """
    reader.forget()
    try:
        database.check_format(reader.db)
        _check_lookups(reader.db)
        logs = _check_chain(reader)
        for log, _, checkpoint in logs:
            _check_tree(reader.db, log, checkpoint)
        _check_streams(reader.db)
        erased = _check_bodies(reader, use)
        _check_stand_ins(reader, erased)
        plain, last = reader.db.execute("SELECT sum(size), max(time) FROM entries").fetchone()
    except (*READ_ERRORS, struct.error, msgspec.DecodeError, TypeError) as error:
        raise database.explain(error) from None
    return Verified(reader.size(), plain, last, erased, logs)


def check_key(verified: Verified, key: Verifier) -> None:
    """Raises unless `key` is the last log's key, since an earlier key cannot vouch for what followed it."""
    if key == verified.logs[-1][1]:
        return
    for log, verifier, checkpoint in verified.logs:
        if key == verifier:
            raise SentinelError(
                f"That key vouches for the first {log.first + checkpoint.size} entries, which are intact. The rest"
                " are signed by a later key: `sentinel key` prints it, and `sentinel findings --all` says why."
            )
    raise Tampered("This store was not signed with that key: it was replaced, or is another store.")


def check_anchor(reader: Reader, verified: Verified, note: str) -> int:
    """Hold the ledger against a checkpoint that was kept elsewhere. Returns how many entries that anchors.

    Raises Malformed or NotSigned for a note that proves nothing: anyone can make one up, so it accuses nobody.
    """
    origin = Checkpoint.parse(note).origin
    for log, verifier, current in verified.logs:
        if verifier.name == origin:
            kept = open_checkpoint(note, verifier)
            if kept.size > current.size:
                raise Tampered(
                    f"The store was rolled back: the checkpoint covers {log.first + kept.size} entries, and only"
                    f" {log.first + current.size} are left."
                )
            if merkle.root(kept.size, reader.subtrees(log)) != kept.root:
                raise Tampered("The store's history was rewritten: it contradicts the checkpoint.")
            return log.first + kept.size
    raise Tampered("The checkpoint is of a log that this store does not hold: it was replaced, or is another store.")


def _check_chain(reader: Reader) -> tuple[SignedLog, ...]:
    logs: list[SignedLog] = []
    end = 0
    for log in reader.logs():
        verifier, checkpoint = log.open()
        first = next(reader.entries(end, end + 1), None) if log.first == end < reader.size() else None
        if first is None:
            raise Tampered(f"No log begins at entry {end}.")
        check_first_entry(log, logs, first.kind, first.body)
        logs.append((log, verifier, checkpoint))
        end = log.first + checkpoint.size
    count, lowest = reader.db.execute("SELECT count(*), min(number) FROM entries").fetchone()
    if (lowest, count, reader.size()) != (0, end, end):
        raise Tampered(f"The checkpoints cover {end} entries, and the ledger holds {count}.")
    return tuple(logs)


def _check_lookups(db: sqlite3.Connection) -> None:
    """A lookup structure that disagrees with its table could hide entries from a query (as in CVE-2023-31437)."""
    for table in ("entries", "streams"):
        (answer,) = db.execute(f"PRAGMA integrity_check({table})").fetchone()
        if answer != "ok":
            raise sqlite3.DatabaseError(answer.splitlines()[-1])
    # That check lets a partial index hold extra rows, which would present a file's DATA as an entry of another kind.
    count = "SELECT count(*) FROM entries {} WHERE kind != 5"
    if len({db.execute(count.format(way)).fetchone() for way in ("NOT INDEXED", "INDEXED BY entries_by_kind")}) > 1:
        raise Tampered("The ledger's index of kinds lists entries that are not of that kind.")
    if db.execute("SELECT 1 FROM nodes WHERE log NOT IN (SELECT first FROM logs)").fetchone():
        raise Tampered("The ledger holds tree nodes of no log.")


def _check_tree(db: sqlite3.Connection, log: Log, checkpoint: Checkpoint) -> None:
    tree, nodes = merkle.Frontier(), 0
    leaves = (
        "SELECT e.time, e.kind, s.id, e.position, e.commitment FROM entries e JOIN streams s ON s.number = e.stream"
        " WHERE e.number >= ? AND e.number < ? ORDER BY e.number"
    )
    stored = "SELECT hash FROM nodes WHERE log = ? AND level = ? AND position = ?"
    for row in db.execute(leaves, (log.first, log.first + checkpoint.size)):
        if (len(row[2]), len(row[4])) != (STREAM_ID_SIZE, merkle.HASH_SIZE):
            raise Tampered(f"Entry {log.first + tree.size} is malformed.")
        for level, index, digest in tree.add(hash_leaf(*row)):
            if level >= database.LOWEST_STORED_LEVEL:
                nodes += 1
                if db.execute(stored, (log.first, level, index)).fetchone() != (digest,):
                    start = log.first + (index << level)
                    raise Tampered(f"Entries {start} to {log.first + tree.size - 1} do not match their tree node.")
    if (tree.size, tree.root()) != (checkpoint.size, checkpoint.root):
        raise Tampered(f"The entries of the log at {log.first} do not match its signed checkpoint.")
    if db.execute("SELECT count(*) FROM nodes WHERE log = ?", (log.first,)).fetchone() != (nodes,):
        raise Tampered("The ledger holds tree nodes of no entries.")


def _check_streams(db: sqlite3.Connection) -> None:
    ends: dict[int, tuple[int, int]] = {}
    query = "SELECT number, kind, stream, position, offset, size FROM entries ORDER BY number"
    for number, kind, stream, position, offset, size in db.execute(query):
        if ends.get(stream, (0, 0)) != (position, offset):
            raise Tampered(f"Entry {number} is out of place in its stream.")
        ends[stream] = (position + 1, offset + size if kind == Kind.DATA else offset)
    if db.execute("SELECT count(*) FROM streams").fetchone() != (len(ends),):
        raise Tampered("The ledger lists a stream that has no entries.")


def _check_bodies(reader: Reader, use: Callable[[Iterator[Entry]], object] | None) -> tuple[int, ...]:
    allowed, erased, present = reader.erased(), [], 0
    failures: list[Exception] = []

    def checked() -> Generator[Entry, None, None]:
        nonlocal present
        try:
            for entry in reader.sweep(0, reader.size()):
                if entry.body is None or entry.resealed:
                    if allowed.get(entry.number) != entry.size:
                        raise Tampered(f"The body of entry {entry.number} is missing, and no erasure accounts for it.")
                    erased.append(entry.number)
                elif len(entry.body) != entry.size:
                    raise Tampered(f"The size of entry {entry.number} was altered.")
                else:
                    present += 1
                yield entry
        except Exception as error:
            failures.append(error)

    with closing(checked()) as entries:
        if use:
            use(entries)
        deque(entries, 0)
    if failures:
        raise failures[0]
    if reader.db.execute("SELECT count(*) FROM bodies").fetchone() != (present,):
        raise Tampered("The ledger holds a body of no entry.")
    return tuple(erased)


def _check_stand_ins(reader: Reader, erased: tuple[int, ...]) -> None:
    """Checks each stand-in's kind and size, and each recovered body's hash. erasures.py checks who ordered them."""
    for number in erased:
        absence = reader.erasures.of(number)
        if absence is None or absence.stand_in is None or reader.erasures.of(absence.stand_in):
            continue
        entry, stand_in, body = reader.head(number), reader.head(absence.stand_in), reader.body(number)
        if not entry or not stand_in or body is None or stand_in.kind != Kind.RESEALED:
            raise Tampered(f"Entry {absence.stand_in} cannot stand in for entry {number}.")
        if entry.kind == Kind.DATA and len(body) != entry.size:
            raise Tampered(f"The stand-in for entry {number} is not of its size.")
        if absence.reason == Reason.RECOVERED and not ((proof := reader.proof(number)) and proof(body)):
            raise Tampered(f"What was recovered of entry {number} is not what was sealed.")
