"""Answers the requests that only read."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sentinel.api import client, status
from sentinel.api.requests import (
    Alerts,
    BundleEntries,
    Calls,
    Expiring,
    Findings,
    Follow,
    Holds,
    Hunt,
    Identify,
    Incidents,
    IncidentStory,
    Inquiry,
    KeepSecrets,
    Live,
    MemoryQuery,
    PageQuery,
    Query,
    Queue,
    Restore,
    RestorePlan,
    Rules,
    Sessions,
    Ship,
    SkillQuery,
    SqliteRows,
    Status,
    Unheld,
    Unread,
    Verify,
)
from sentinel.config.store import Store
from sentinel.index import database, listing
from sentinel.index.sessions import resolve_session
from sentinel.investigate import filters
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.views import Identity

if TYPE_CHECKING:
    from sentinel.api import incidents

_LONGEST_SILENCE = 40  # seconds
_STREAMED = (Restore, RestorePlan, BundleEntries, SqliteRows, Follow, Unread)


def read(store: Store, query: Query, home: Path | None = None) -> Iterator[Any]:
    """The rows of the answer, each of the type `query.reply`."""
    if store.private:
        with suppress(client.NoDaemon):  # `require` says so
            yield from _through_daemon(store, query)
            return
        if isinstance(query, Status):
            yield status.shut_out(store)
            return
    store.require()
    if home:
        with closing(Reader.open(store.path)) as ledger:
            earlier_runs.check_home(earlier_runs.last_start(ledger), home)
    try:
        live = client.probe(store)
    except client.OtherVersion as error:
        live = status.unanswered(store, f"{error.problem} Restart it.", error.fix)
    except SentinelError as error:
        # A daemon that hangs must not keep the evidence from being read.
        live = status.unanswered(store, str(error))
    yield from answer(store, query, live)


def _through_daemon(store: Store, query: Query) -> Iterable[Any]:
    """Asks the daemon. Lists are read whole, since the daemon drops a client that pauses, as behind a pager."""
    from sentinel.system.spill import Spool

    rows = client.ask(store, query, _LONGEST_SILENCE if isinstance(query, Status | Follow) else None)
    return rows if isinstance(query, _STREAMED) else Spool(query.reply, rows)


def answer(store: Store, query: Query, live: Live | None) -> Iterator[Any]:
    if isinstance(query, Verify):
        from sentinel.api.verification import verify_store

        yield verify_store(store, query)
        return
    if isinstance(query, Follow):
        from sentinel.api.following import follow

        yield from follow(store, query)
        return
    with ExitStack() as cleanup:
        ledger = cleanup.enter_context(closing(Reader.open(store.path)))

        def index() -> sqlite3.Connection:
            interim = isinstance(query, Status | Findings | Incidents | Alerts | Restore | MemoryQuery)
            interim |= isinstance(query, Unread) and query.interim
            db = database.readable(store.path, ledger, maintained=live is not None, interim=interim)
            cleanup.enter_context(closing(db))
            db.execute("BEGIN")
            # The index's snapshot is taken now, so that a later one of the ledger holds all that it describes.
            db.execute("SELECT upto FROM progress").fetchall()
            return db

        def grouped(db: sqlite3.Connection) -> "incidents.Incidents":
            from sentinel.api.incidents import Incidents  # brings in the parsers

            return Incidents(db, ledger)

        try:
            if isinstance(query, Inquiry | Hunt) and query.selection.incident is not None:
                query = replace(query, selection=grouped(index()).narrowed(query.selection))
            match query:
                case Status():
                    yield status.status(store, ledger, index, live)
                case Findings():
                    yield from filters.findings(index(), query.selection, everything=query.everything)
                case Sessions():
                    yield from grouped(db := index()).with_incidents(filters.sessions(db, query.selection))
                case Incidents():
                    yield from grouped(index()).listed(query.selection, query.everything, query.prompts)
                case IncidentStory():
                    yield grouped(index()).story(query.incident)
                case Calls():
                    yield from filters.calls(index(), ledger, query.selection)
                case Inquiry():
                    from sentinel.api.investigation import inquire  # brings in the parsers

                    yield from inquire(store, index(), ledger, query)
                case Alerts():
                    yield from grouped(index()).alerts()
                case Restore():
                    from sentinel.investigate import restore

                    streams = None
                    if query.session is not None:
                        streams = listing.streams_of(db := index(), resolve_session(db, query.session))
                    with ledger.snapshot():
                        yield from restore.pieces(ledger, streams)
                case Rules():
                    from sentinel.api import sealed_rules

                    yield sealed_rules.in_force(ledger, store.path)
                case Hunt():
                    from sentinel.api import sealed_rules
                    from sentinel.api.investigation import hits

                    rules = query.rules or sealed_rules.in_force(ledger, store.path)
                    yield from hits(index(), ledger, rules.with_files(query.given), query.wanted, query.selection)
                case Ship():
                    from sentinel.api.shipments import ship

                    yield ship(store, ledger, index, query.order)
                case Unheld():
                    from sentinel.api.shipments import unheld

                    yield from unheld(ledger, query.points)
                case _ if isinstance(query, MemoryQuery):
                    from sentinel.api import memory_answers  # brings in the parsers

                    yield from memory_answers.answer(query, ledger, index)
                case _ if isinstance(query, PageQuery):
                    from sentinel.api.page_answers import Pages  # brings in the parsers

                    yield from Pages(store, index(), ledger, lambda part: answer(store, part, live)).answer(query)
                case KeepSecrets():
                    from sentinel.investigate.unread_text import keep_secrets  # brings in the parsers

                    yield keep_secrets(store.path, index(), ledger)
                case Holds():
                    from sentinel.erasure.retention import holds

                    yield from holds(ledger).values()
                case Expiring():
                    from sentinel.erasure.retention import preview
                    from sentinel.replica.erased_copies import unsent_from

                    yield preview(store.path, ledger, index(), query.settings, clock.now(), unsent_from(store))
                case Identify():
                    from sentinel.ledger.operators import enrolled_key

                    log = ledger.logs()[-1]
                    log.open()
                    yield Identity(log.key, log.checkpoint, enrolled_key(ledger))
            if isinstance(query, SkillQuery | Queue):
                from sentinel.api import skills  # brings in the parsers

                yield from skills.answer(query, store.path, ledger, index)
        except sqlite3.DatabaseError as error:
            raise SentinelError(f"Cannot use the store's index: {error}. Check it with: sentinel verify") from None
