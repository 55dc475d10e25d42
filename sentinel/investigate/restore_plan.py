"""Works out what `restore --in-place` is to write."""

import sqlite3
from collections.abc import Iterator

from msgspec.structs import replace

from sentinel.agents import drill
from sentinel.index import runs
from sentinel.index.history import Thread, Threads
from sentinel.index.reconstruction import reconstruct
from sentinel.index.sessions import resolve_session
from sentinel.investigate import filters
from sentinel.investigate.live_files import read_from_disk
from sentinel.investigate.records import Content, Rebuilt
from sentinel.ledger.reader import Reader
from sentinel.model.entries import MAX_BODY
from sentinel.model.errors import SentinelError
from sentinel.model.files import Gap, Hole
from sentinel.model.findings import MOVE
from sentinel.model.runs import Started
from sentinel.model.views import Selection


def rebuild(
    db: sqlite3.Connection, ledger: Reader, selection: Selection, *, missing: bool, content: bool
) -> Iterator[Rebuilt | Content]:
    started, threads = runs.last_start(db), Threads(db, ledger)
    if not started or started.homes:
        raise SentinelError("This store is not of one home, so nothing can be put back. Use: sentinel restore --to DIR")
    if missing:
        sessions = [each.id for each in filters.sessions(db, selection) if not drill.session_at(each.path)]
    else:
        sessions = [resolve_session(db, each) for each in selection.sessions]
    for session in dict.fromkeys(sessions):
        created = False
        for thread in _at_own_paths(threads.of_session(session)):
            # An agent removes its state files in ordinary use, so they come back only with a transcript.
            if not thread.is_evidence and not created:
                continue
            only_missing = missing or not thread.is_evidence
            for row in _rebuilt(started, thread, only_missing=only_missing, content=content):
                created |= isinstance(row, Rebuilt) and row.action == "created"
                yield row


def _at_own_paths(threads: list[Thread]) -> Iterator[Thread]:
    """Leaves out each thread whose records went on in a file of another name."""
    for thread in threads:
        last = thread.versions[-1]
        if last.chunks or not (last.cause and (last.cause.explanation or "").startswith(MOVE)):
            yield thread


def _rebuilt(started: Started, thread: Thread, *, only_missing: bool, content: bool) -> Iterator[Rebuilt | Content]:
    file = thread.file
    where = file.history.location
    row = Rebuilt(
        session=file.session, home=started.home, owner=started.owner, base=where.base, name=where.name, action="skipped"
    )
    with read_from_disk(started, thread, content=not only_missing) as disk:
        if only_missing and (disk.found or (disk.remark and file.history.present)):
            return
        if disk.remark and not disk.as_sealed:
            changed = ", and it has changed since it was last sealed. Run `sentinel scan` first"
            yield replace(row, remark=disk.remark + changed if disk.found else disk.remark)
            return
        whole = reconstruct(disk.thread)
        row = replace(row, records=whole.records, regained=whole.regained, dropped=whole.dropped, found=disk.found)
        if disk.found and (whole.exact is disk.thread.versions[-1] or not (whole.regained or whole.dropped)):
            yield replace(row, action="unchanged")
        elif not disk.found and not whole.records:
            if thread.has_holes() and not only_missing:
                yield replace(row, remark="its content was erased")
        elif whole.exact and any(isinstance(chunk, Hole) for chunk in whole.chunks()):
            yield replace(row, remark="part of it was erased, and the rest cannot be read without that")
        else:
            unsealed = disk.found and disk.thread is not thread
            remark = "the file had changed since it was last sealed" if unsealed else None
            remark = "some of its records were erased from the store" if disk.as_sealed else remark
            yield replace(row, action="replaced" if disk.found else "created", remark=remark)
            yield from _content(whole.chunks()) if content else ()


def _content(chunks: Iterator[bytes]) -> Iterator[Content]:
    waiting = bytearray()
    for chunk in chunks:
        if isinstance(chunk, Gap):
            if waiting:
                yield Content(bytes(waiting))
            yield Content(b"", len(chunk))
            waiting.clear()
            continue
        waiting += chunk
        if len(waiting) >= MAX_BODY:
            yield Content(bytes(waiting))
            waiting.clear()
    if waiting:
        yield Content(bytes(waiting))
    yield Content(b"")
