"""Answers `Follow`. It holds nothing of the store open between changes, so it never blocks a writer."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from sentinel.api.page_records import Pulse
from sentinel.api.requests import Follow
from sentinel.config.store import Store
from sentinel.index import database, listing, schema
from sentinel.index.sessions import NO_DRILL, Scope
from sentinel.ledger.reader import Reader
from sentinel.model.views import Selection
from sentinel.system.sqlite_files import read_only

_POLL_SECONDS, _PULSE_SECONDS = 0.02, 1.0
_CHANGED = "SELECT number FROM calls WHERE entry >= ?2 UNION SELECT call FROM verdicts WHERE entry >= ?2"
_NEWS = f"c.number IN ({_CHANGED}) AND {NO_DRILL}"
_RULED = "SELECT coalesce(max(entry), 0) FROM (SELECT entry FROM findings UNION ALL SELECT entry FROM acks)"


def follow(store: Store, query: Follow) -> Iterator[Pulse]:
    """Yields a pulse for each change, for ever. A rebuilt index gives no news until it passes its old position."""
    entries, seen, sent = query.since, None, 0.0
    while True:
        is_due = time.monotonic() - sent >= _PULSE_SECONDS
        if (stamp := _stamp(store)) != seen or is_due:
            seen, reached = stamp, _progress(store)
            if entries is None or reached > entries:
                pulse = Pulse(reached) if query.selection is None else _news(store, query.selection, entries)
                entries, sent = pulse.entries, time.monotonic()
                yield pulse
            elif is_due:
                sent = time.monotonic()
                yield Pulse(entries)
        time.sleep(_POLL_SECONDS)


def _stamp(store: Store) -> tuple[int, int] | None:
    with suppress(OSError):  # there is no such file while nobody has the index open
        status = os.stat(store.path / f"{schema.FILE_NAME}-wal")
        # A commit is visible only after its last write, so a fresh write is looked at again.
        return status.st_mtime_ns, min((time.time_ns() - status.st_mtime_ns) // 50_000_000, 3)
    return None


def _progress(store: Store) -> int:
    with suppress(sqlite3.Error, OSError), closing(read_only(store.path / schema.FILE_NAME)) as db:  # being replaced
        return int(db.execute("SELECT upto FROM progress").fetchone()[0])
    return 0


def _news(store: Store, selection: Selection, since: int | None) -> Pulse:
    from sentinel.api.incidents import Incidents  # brings in the parsers

    with (
        closing(Reader.open(store.path)) as ledger,
        closing(database.readable(store.path, ledger, maintained=True)) as db,
    ):
        db.execute("BEGIN")
        (entries,), scope = db.execute("SELECT upto FROM progress").fetchone(), Scope(db, selection)
        calls = () if since is None else listing.list_calls(db, None, _NEWS, since)
        chosen = (call for call in calls if scope.has(call.agent, call.session))
        wanted = tuple(call for call in chosen if not selection.verdicts or call.verdict in selection.verdicts)
        if since is not None and db.execute(_RULED).fetchone()[0] < since:
            return Pulse(entries, wanted)
        return Pulse(entries, wanted, tuple(Incidents(db, ledger).listed(selection, everything=False, prompts=False)))
