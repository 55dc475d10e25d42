"""Finds a text in the command lines that the host saw."""

import sqlite3
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from sentinel.investigate import filters
from sentinel.investigate.records import Happening, Match
from sentinel.investigate.timeline import Timeline
from sentinel.ledger.reader import Reader
from sentinel.model.views import Selection

Excerpt = tuple[str, str, str]  # what comes before the match, the match, and what comes after it


def search_host(
    db: sqlite3.Connection, ledger: Reader, find: Callable[[str], Excerpt | None], selection: Selection
) -> Iterator[Match]:
    """The earliest first."""
    sessions = filters.marked_sessions(db, selection)
    for moment in Timeline(db, ledger, replace(selection, kinds=(Happening.PROCESS,), severities=(), verdicts=())):
        if (sessions is None or moment.session in sessions) and (found := find(moment.text)):
            yield Match(
                session=moment.session,
                agent=moment.agent or "",
                path="",
                generation=0,
                line=0,
                time=moment.time,
                kind=Happening.PROCESS,
                fate=None,
                before=found[0],
                match=found[1],
                after=found[2],
                pid=moment.pid,
                call=moment.call,
            )
