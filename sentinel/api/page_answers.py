"""Answers the viewer's requests. A page takes one request, since at the isolated level each may start a process."""

import sqlite3
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec.structs import replace

from sentinel.api import page_records as shown
from sentinel.api import requests as ask
from sentinel.api.incident_counts import count_open
from sentinel.api.incidents import Incidents
from sentinel.api.page_records import Paging
from sentinel.config.store import Store
from sentinel.index import browsing, listing
from sentinel.index.history import Threads
from sentinel.index.sessions import resolve_session, titles
from sentinel.investigate import conversation_pages
from sentinel.investigate.footprint import Footprint, folded
from sentinel.investigate.records import Happening, Match, Moment
from sentinel.investigate.search import OutOfTime
from sentinel.investigate.timeline import Timeline
from sentinel.investigate.unread_text import unread
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.text import shorten
from sentinel.model.views import Selection, SessionView

_ROWS, _AT_HOME, _DAYS = 50, 6, 28
_CALLS = 500  # on a page of the footprint or of the process tree, and to either side of an incident
_MOMENTS, _STEPS, _FILES, _VERSIONS = 4000, 1000, 300, 20
_LINE, _DIFF = 600, 20_000
_READ_BYTES = 2 << 20  # of an incident's transcripts. Past that, its timeline does without their prompts


class Pages:
    """Builds the viewer's pages. `read` answers the other requests, of which a page is partly made."""

    def __init__(
        self, store: Store, db: sqlite3.Connection, ledger: Reader, read: Callable[[ask.Query], Iterator[Any]]
    ) -> None:
        self._store, self._db, self._ledger, self._read = store, db, ledger, read

    @cached_property
    def _incidents(self) -> Incidents:
        return Incidents(self._db, self._ledger)

    def answer(self, query: ask.PageQuery) -> Iterator[object]:
        if isinstance(query, ask.Unread):
            with self._ledger.snapshot():
                yield from unread(self._store.path, self._db, self._ledger, query.sessions, query.reached, query.most)
            return
        if isinstance(query, ask.Prepare):
            for file in browsing.latest_long_files(self._db):
                _ = Threads(self._db, self._ledger).of_file(file).is_long
            return
        page: shown.Shown
        match query:
            case ask.HomePage():
                page = self._home()
            case ask.SessionsPage():
                page = self._sessions(query)
            case ask.SessionPage():
                with self._ledger.snapshot():
                    page = self._session(query)
            case ask.IncidentsPage():
                found = self._incidents.listed(Selection(), everything=True, prompts=False)
                paging = Paging.of(query.page, len(found), _ROWS)
                page = shown.IncidentsShown(tuple(_rows(found, paging.page)), paging)
            case ask.IncidentPage():
                with self._ledger.snapshot():
                    page = self._incident(query.incident)
            case ask.SearchPage():
                page = self._search(query)
            case ask.MemoryPage():
                page = self._memory(query)
        yield replace(page, alarms=count_open(self._db, self._store.path))

    def _home(self) -> shown.HomeShown:
        db, now = self._db, clock.now()
        calls = browsing.calls_by_day(db, start := _first_day(now))
        # A copy of an old home shows its last active days, and not an empty month.
        if min(calls, default=_DAYS) >= _DAYS:
            calls = browsing.calls_by_day(db, start := _first_day(browsing.last_call(db, now)))
        alarms = browsing.alarms_by_day(db, start)
        days = (
            shown.Day(clock.rfc3339(start + day * clock.DAY)[:10], dict(calls[day]), alarms.get(day, 0))
            for day in range(_DAYS)
        )
        incidents = self._incidents.listed(Selection(), everything=False, prompts=False)
        sessions = self._views(each.id for each in browsing.latest_sessions(db, _AT_HOME))
        return shown.HomeShown(next(self._read(ask.Status())), tuple(incidents[:_AT_HOME]), sessions, tuple(days))

    def _sessions(self, query: ask.SessionsPage) -> shown.SessionsShown:
        known = found = browsing.latest_sessions(self._db)
        if query.trust:
            trusted = listing.trusted_as(self._db, query.trust)
            found = [each for each in found if each.id in trusted]
        if words := query.text.casefold():
            named = titles(self._db)
            found = [each for each in found if words in f"{each.id} {named.get(each.id, '')} {each.project}".casefold()]
        found = [each for each in found if query.agent in ("", each.agent)]
        projects = Counter(each.project for each in found if each.project)
        found = [each for each in found if query.project in ("", each.project)]
        paging = Paging.of(query.page, len(found), _ROWS)
        sessions = self._views(each.id for each in _rows(found, paging.page))
        agents = tuple(sorted({each.agent for each in known}))
        return shown.SessionsShown(sessions, paging, tuple(islice(projects.items(), _FILES)), agents)

    def _session(self, query: ask.SessionPage) -> shown.SessionShown:
        db, ledger, spot = self._db, self._ledger, query.spot
        session = resolve_session(db, query.session)
        selection, view = Selection(sessions=(session,)), next(iter(self._views([session])), None)
        incidents = self._incidents.listed(selection, everything=True, prompts=False)
        page = shown.SessionShown(session, view, tuple(incidents[:_AT_HOME]), Paging(1, 1, 0))
        if spot.page is None:
            is_at_work = view and view.last_active > clock.rfc3339(clock.now() - 10 * clock.MINUTE)
            spot = replace(spot, page=0 if is_at_work else 1)
        if query.part == "conversation":
            stretch = conversation_pages.stretch(db, ledger, session, spot)
            paging = Paging.of(stretch.first // stretch.PAGE + 1, stretch.records, stretch.PAGE)
            accused = islice(listing.list_calls(db, session, browsing.ACCUSED), _ROWS)
            short = tuple(replace(call, command=call.command and shorten(call.command, _LINE)) for call in accused)
            return replace(page, paging=paging, stretch=stretch, accused=short)
        times = browsing.call_times(db, session)
        paging = Paging.of(spot.page or 0, len(times), _CALLS)
        selection = _during(selection, times, (paging.page - 1) * _CALLS, paging.page * _CALLS)
        if query.part == "processes":
            kinds = (Happening.CALL, Happening.PROCESS)
            return replace(page, paging=paging, moments=self._moments(replace(selection, kinds=kinds), prompts=False))
        footprint = Footprint(db, ledger, selection)
        steps = sorted(folded(footprint.steps()), key=lambda step: (not step.sensitive, step.own))
        caveats = [each.text for each in footprint.caveats()]
        if steps[_STEPS:]:
            caveats.append(f"There was no room for {len(steps) - _STEPS:,} more rows. See: `sentinel footprint`")
        kept = tuple(replace(step, target=shorten(step.target, _LINE)) for step in steps[:_STEPS])
        return replace(page, paging=paging, steps=kept, caveats=tuple(caveats))

    def _incident(self, number: int) -> shown.IncidentShown:
        story = self._incidents.story(number)
        view = story.incident
        sessions = self._views(view.sessions[:_ROWS])
        began, ended = (clock.parse_time(time) or 0 for time in (view.first, view.last))
        times = sorted(time for each in sessions for time in browsing.call_times(self._db, each.id))
        place = bisect_left(times, began)
        selection = _during(self._incidents.narrowed(Selection(incident=number)), times, place - _CALLS, place + _CALLS)
        selection = replace(selection, concerned=selection.concerned[:_ROWS])
        if not sessions:
            selection = replace(selection, since=began, until=min(ended, clock.LAST_MOMENT))
        is_short = sum(each.bytes for each in sessions) < _READ_BYTES
        moments = self._moments(selection, prompts=is_short)
        named = {call for each in story.findings for call in each.calls} | {view.cause.call if view.cause else None}
        calls = (each for each in moments if each.kind is Happening.CALL and each.call in named)
        marked = frozenset(each.call_number for each in calls if each.call_number is not None)
        return shown.IncidentShown(story, moments, marked, sessions)

    def _search(self, query: ask.SearchPage) -> shown.MatchesShown:
        page = max(query.page, 1)
        limit = page * _ROWS + 1
        search = ask.Search(selection=query.selection, text=query.text, regex=query.regex, limit=limit, wide=True)
        found, is_partial = list[Match](), False
        try:
            for match in self._read(replace(search, hurried=query.hurried)) if query.text.strip() else ():
                found.append(match)
        except OutOfTime:
            is_partial = True
        matches = tuple(found[limit - 1 - _ROWS : limit - 1])
        sessions = self._views(each.session for each in matches if each.session)
        return shown.MatchesShown(matches, len(found) == limit, sessions, is_partial)

    def _memory(self, query: ask.MemoryPage) -> shown.MemoryShown:
        queue = [] if query.path else list(self._read(ask.Queue(settings=query.settings)))
        end = max(query.page, 1) * _VERSIONS
        found = list(self._read(ask.MemoryLog(query.path, limit=end + 1, diffs=bool(query.path))))
        versions = (
            replace(each, diff=each.diff and shorten(each.diff, _DIFF)) for each in found[end - _VERSIONS : end]
        )
        return shown.MemoryShown(
            queue=tuple(replace(item, text=shorten(item.text, _DIFF)) for item in queue[:_ROWS]),
            waiting=len(queue),
            versions=tuple(versions),
            more=len(found) > end,
            files=tuple(browsing.memory_files(self._db, _FILES)),
            vaults=next(self._read(ask.Vaults())).vaults,
        )

    def _moments(self, selection: Selection, *, prompts: bool) -> tuple[Moment, ...]:
        """Returns the selection's timeline. If it has too many moments, processes are dropped first."""
        found = Timeline(self._db, self._ledger, selection, footprint=False, transcripts=prompts)
        kept = (each for count, each in enumerate(found) if count < _MOMENTS or each.kind is not Happening.PROCESS)
        return tuple(replace(each, text=shorten(each.text, _LINE), evidence=()) for each in islice(kept, 2 * _MOMENTS))

    def _views(self, sessions: Iterable[str]) -> tuple[SessionView, ...]:
        """Returns the views of these sessions, in the order given."""
        wanted = list(dict.fromkeys(sessions))
        views = self._incidents.with_incidents(listing.list_sessions(self._db, wanted))
        return tuple(sorted(views, key=lambda view: wanted.index(view.id)))


def _first_day(end: int) -> int:
    return max(end // clock.DAY + 1 - _DAYS, 0) * clock.DAY


def _rows(found: list[Any], page: int) -> list[Any]:
    return found[(page - 1) * _ROWS : page * _ROWS]


def _during(selection: Selection, times: list[int], first: int, end: int) -> Selection:
    """Narrows the selection to the calls from `first` to `end`. It stays open at either end of `times`."""
    since = times[first] if first > 0 else 0
    return replace(selection, since=since, until=max(times[end] - 1, since) if end < len(times) else clock.LAST_MOMENT)
