"""Answers an investigator's requests. None of them writes the ledger, or anything in the home."""

import sqlite3
import sys
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import Any

from sentinel.api import requests as ask
from sentinel.config.store import Store
from sentinel.index import listing, runs
from sentinel.index.history import Threads
from sentinel.index.record import Record
from sentinel.index.sessions import Scope, resolve_session
from sentinel.investigate import filters, search
from sentinel.investigate.bundle_entries import prove
from sentinel.investigate.conversation import JudgedCalls, told_once, turns, within
from sentinel.investigate.diff import changes
from sentinel.investigate.footprint import Footprint, folded
from sentinel.investigate.live_files import read_from_disk
from sentinel.investigate.records import Compared, RecordChange, Turn
from sentinel.investigate.report.contents import compile_dossier
from sentinel.investigate.restore_plan import rebuild
from sentinel.investigate.search_index import LONGEST_WORD, PAGE_BACKLOG, SearchIndex, tokens_in
from sentinel.investigate.side_by_side import SideBySide, disagreements
from sentinel.investigate.sqlite_rows import tabulate
from sentinel.investigate.timeline import Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Fate, Says, Verdict
from sentinel.model.clock import parse_time
from sentinel.model.errors import SentinelError
from sentinel.model.rules import Hit, RuleSet
from sentinel.model.views import Selection


def inquire(store: Store, db: sqlite3.Connection, ledger: Reader, query: ask.Inquiry) -> Iterator[Any]:
    selection = query.selection
    # This is outside the snapshot, which would hide an erasure from the search index.
    excluded = _ruled_out(store, db, ledger, query) if isinstance(query, ask.Search) else set()
    with ledger.snapshot():
        match query:
            case ask.Show():
                yield from _show(db, ledger, selection, everything=query.everything)
            case ask.Diff():
                yield from _diff(db, ledger, selection)
            case ask.Search():
                options = {"is_regex": query.regex, "wide": query.wide, "hurried": query.hurried}
                found = search.search(db, ledger, query.text, selection, excluded, **options)
                yield from islice(found, query.limit)
            case ask.Secrets():
                from sentinel.investigate.secrets import secrets  # brings in the redactor

                yield from secrets(db, ledger, selection, query.wanted)
            case ask.FootprintRows():
                footprint = Footprint(db, ledger, selection, query.target)
                steps = (step for step in footprint.steps() if step.sensitive or not query.sensitive)
                yield from folded(steps) if query.folded else steps
                yield from footprint.caveats()
            case ask.TimelineRows():
                yield from Timeline(db, ledger, selection)
            case ask.RestorePlan():
                yield from rebuild(db, ledger, selection, missing=query.missing, content=query.content)
            case ask.ReportContents():
                yield from compile_dossier(db, ledger, selection, store.protection)
            case ask.SqliteRows():
                yield from tabulate(db, ledger, selection)
            case ask.BundleEntries():
                yield from prove(db, ledger, selection)


def _show(db: sqlite3.Connection, ledger: Reader, selection: Selection, *, everything: bool) -> Iterator[Turn]:
    filters.check_kinds(selection.kinds, set(Says))
    threads = Threads(db, ledger)
    for session in [resolve_session(db, each) for each in selection.sessions]:
        calls = JudgedCalls(listing.list_calls(db, session))
        judged = listing.list_calls(db, session) if selection.verdicts else ()
        wanted = {call.number for call in judged if call.verdict in selection.verdicts}
        whole, witness = everything or bool(selection.kinds), SideBySide(db, ledger, session)
        told = [
            (thread, witness.marked(turns(thread, calls, threads.withdrawn(thread), everything=whole)))
            for thread in threads.of_session(session)
            if thread.is_transcript
        ]
        for found in (*([each for _, each in told] if everything else told_once(told)), witness.unrecorded()):
            for turn in within(found, selection):
                of_kind = not selection.kinds or turn.kind in selection.kinds
                if of_kind and (not selection.verdicts or turn.call_number in wanted):
                    yield turn


def _diff(db: sqlite3.Connection, ledger: Reader, selection: Selection) -> Iterator[Compared | RecordChange]:
    filters.check_kinds(selection.kinds, set(Fate))
    threads, started = Threads(db, ledger), runs.last_start(db)
    for session in [resolve_session(db, each) for each in selection.sessions]:
        for sealed in threads.of_session(session):
            if not sealed.is_evidence:
                continue
            with read_from_disk(started, sealed) as disk:
                against = "store" if disk.remark else "disk" if disk.found else "nothing"
                yield Compared(sealed.file.path, against, disk.remark)  # type: ignore[arg-type]
                for change in changes(disk.thread, threads.withdrawn(sealed)):
                    when = parse_time(change.cause.time if change.cause and change.cause.time else change.time)
                    if (not selection.kinds or change.fate in selection.kinds) and selection.covers(when):
                        yield change
        yield from _against_the_witness(db, ledger, session, selection)


def _against_the_witness(
    db: sqlite3.Connection, ledger: Reader, session: str, selection: Selection
) -> Iterator[Compared | RecordChange]:
    misreported = Selection(sessions=(session,), verdicts=(Verdict.MISREPORTED,))
    any_is = any(call.verdict is Verdict.MISREPORTED for call in listing.list_calls(db, session))
    found = chain(
        _show(db, ledger, misreported, everything=False) if any_is else (), SideBySide(db, ledger, session).unrecorded()
    )
    for path, group in groupby(disagreements(within(found, selection)), key=lambda change: change.path):
        yield Compared(path, "witness")
        yield from (change for change in group if not selection.kinds or change.fate in selection.kinds)


def _ruled_out(store: Store, db: sqlite3.Connection, ledger: Reader, query: ask.Search) -> set[int]:
    if not 0 <= (query.limit or 0) <= sys.maxsize:  # the command line never asks that, but another client may
        raise SentinelError("The limit of that search is out of range.")
    search.check(query.text)
    pieces = [] if query.regex else tokens_in(query.text)
    if query.exhaustive or query.selection.sessions or not pieces or max(map(len, pieces)) > LONGEST_WORD // 2:
        return set()
    words = SearchIndex(store.path, db, ledger)
    # The viewer leaves more to a process of its own.
    if not query.wide or 0 < words.backlog() <= PAGE_BACKLOG:
        words.update()
    return words.without(pieces)


def hits(db: sqlite3.Connection, ledger: Reader, rules: RuleSet, wanted: str, selection: Selection) -> Iterator[Hit]:
    """Yields the rule's hits. `kinds` are event categories, and a severity or verdict selects sessions."""
    from sentinel.detect.rules.events import FIELDS
    from sentinel.detect.rules.hunt import hunt  # brings in pySigma

    filters.check_kinds(selection.kinds, FIELDS)
    scope, sessions = Scope(db, selection), filters.marked_sessions(db, selection)
    for hit in hunt(Record(db, ledger), rules, wanted):
        field = hit.event.get
        if (
            scope.has(field("Agent"), field("Session"))
            and (sessions is None or field("Session") in sessions)
            and (not selection.kinds or field("Category") in selection.kinds)
            and selection.covers(parse_time(field("Time")))
        ):
            yield hit
