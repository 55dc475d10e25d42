"""Keeps a file with its session, where only the records that are about to go say which that is."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from sentinel.index import files, schema
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.files import Named
from sentinel.system.sqlite_files import read_only


def to_keep(store: Path, ledger: Reader, sessions: Iterable[str]) -> list[Draft]:
    drafts = []
    # With no index, as after the first order of several, the files are listed under what their names suggest.
    with suppress(sqlite3.DatabaseError), closing(read_only(store / schema.FILE_NAME)) as index:
        for session in sessions:
            for file in files.select(index, "session = ?", session):
                if file.place.session != session and (end := ledger.stream_end(file.history.stream)):
                    drafts.append(draft(Kind.FILE, Named(end[2], session), file.history.stream))
    return drafts
