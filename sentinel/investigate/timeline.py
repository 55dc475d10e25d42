"""Calls, processes, file changes, the footprint, findings and gaps, in one order."""

import heapq
import sqlite3
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from msgspec.structs import replace

from sentinel.agents.naming import command_line
from sentinel.index import listing, notices, runs
from sentinel.index.file_events import ANY_HOME, tail
from sentinel.index.history import Threads
from sentinel.index.notices import What
from sentinel.index.processes import Lineage
from sentinel.index.sessions import Scope, last_active
from sentinel.index.settings_versions import SettingsVersions
from sentinel.investigate import filters, process_origins
from sentinel.investigate.conversation import SessionTurns, turns
from sentinel.investigate.footprint import Footprint
from sentinel.investigate.process_origins import Origin, TracedEvent
from sentinel.investigate.records import Happening, Moment, Turn
from sentinel.investigate.wording import remarks_on
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Says
from sentinel.model.clock import SECOND, duration, parse_time, rfc3339
from sentinel.model.files import Location
from sentinel.model.findings import Severity
from sentinel.model.host import Exec, Touch
from sentinel.model.views import CallView, Selection
from sentinel.system.spill import SpilledDict, Spool, spilled_sort

READ_SESSIONS = 20  # past this many, prompts and the arguments of other tools are left out
_TOUCHES = {"unlink": "deleted", "rename": "moved", "truncate": "emptied", "write": "opened, to write,"}
_NOTICES = {
    What.DELETED: "Found deleted",
    What.SUPERSEDED: "Found cut or rewritten",
    What.WITHDRAWN: "History edited by an appended record",
    What.DAMAGED: "Found bytes that do not parse",
}

_Arguments = SpilledDict[tuple[str | None, ...], list[str]]  # by a call's id and tool, and also with its time
_Owner = tuple[str, str, str | None]  # a sealed file's path, agent and session


class _Owners:
    """Finds the sealed file that a path in the host's record means. The scanned home may be a copy from elsewhere."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._home = started.home.rstrip("/") + "/" if (started := runs.last_start(db)) else ""
        self._by_path: dict[str, _Owner] = {}
        self._by_tail: dict[str, _Owner | None] = {}  # None where several sessions share it
        query = "SELECT base, name, agent, session FROM files WHERE role != 'state'"
        for base, name, agent, session in db.execute(query):
            path = Location(agent, base, name).path
            self._by_path[path] = owner = (path, agent, session)
            if session:
                other = self._by_tail.get(end := tail(path, 2), owner)
                self._by_tail[end] = owner if other and other[2] == session else None

    def of(self, path: str) -> _Owner | None:
        relative = path.removeprefix(self._home)
        if relative == path and (home := ANY_HOME.match(path)):
            relative = path[home.end() :]
        return self._by_path.get(path) or self._by_path.get(relative) or self._by_tail.get(tail(path, 2))


class Timeline:
    def __init__(
        self,
        db: sqlite3.Connection,
        ledger: Reader,
        selection: Selection,
        *,
        footprint: bool = True,
        transcripts: bool = True,
        said: SessionTurns | None = None,
    ) -> None:
        """Without `transcripts`, no transcript is parsed, so prompts and non-shell tools' arguments are left out.

        A caller that reads them anyway passes `said`.
        """
        self._transcripts, self._turns = transcripts, said or self._unjudged_turns
        self._db, self._ledger, self._selection, self._footprint = db, ledger, selection, footprint
        self._scope = Scope(db, selection)
        self._finding_kinds = filters.finding_kinds(db)
        filters.check_kinds(selection.kinds, {*Happening, *self._finding_kinds})

    def __iter__(self) -> Iterator[Moment]:
        """Yields the moments in order. A verdict selects only calls, a severity only findings, and together both."""
        selection = self._selection
        wanted = {Happening.FINDING if kind in self._finding_kinds else kind for kind in selection.kinds}
        wanted |= {Happening.CALL} if selection.verdicts else set()
        wanted |= {Happening.FINDING} if selection.severities else set()
        sources = (
            ({Happening.PROMPT, Happening.CALL}, self._said),
            ({Happening.PROCESS, Happening.FILE}, self._host),
            ({Happening.FILE}, self._mirrored),
            ({Happening.FILE}, self._settings),
            ({Happening.ACCESS}, self._accesses),
            ({Happening.FINDING}, self._findings),
            ({Happening.GAP}, self._gaps),
        )
        streams = [source() for kinds, source in sources if not wanted or wanted & kinds]
        for moment in heapq.merge(*streams, key=lambda moment: moment.time):
            timely = not selection.is_timed or selection.covers(parse_time(moment.time), parse_time(moment.end))
            if timely and (not wanted or moment.kind in wanted):
                yield moment

    def _said(self) -> Iterator[Moment]:
        arguments: _Arguments = SpilledDict()
        prompts = Spool(Moment, spilled_sort(self._prompts(arguments), key=lambda moment: moment.time))
        return heapq.merge(prompts, self._calls(arguments), key=lambda moment: moment.time)

    def _prompts(self, arguments: _Arguments) -> Iterator[Moment]:
        """Yields the prompts, and fills `arguments` with those of the calls that have no command."""
        sessions = self._scope.sessions or set()
        query = "SELECT DISTINCT tool FROM calls WHERE coalesce(command, '') = ''"
        tools = {tool for (tool,) in self._db.execute(query)} if self._transcripts and sessions else set()
        for session in sorted(sessions) if self._transcripts and len(sessions) <= READ_SESSIONS else ():
            for turn in self._turns(session):
                if turn.kind is Says.CALL and turn.tool in tools:
                    key = (turn.call, turn.tool, turn.time)
                    arguments[key] = [*arguments.get(key, ()), turn.text[:1000]]
                    arguments[turn.call, turn.tool] = [turn.text[:1000]]
                elif turn.kind is Says.PROMPT and turn.time and self._scope.has(turn.agent, session):
                    kind, agent = Happening.PROMPT, turn.agent
                    yield Moment(time=turn.time, kind=kind, text=turn.text, agent=agent, session=session)

    def _unjudged_turns(self, session: str) -> Iterator[Turn]:
        for thread in Threads(self._db, self._ledger).of_session(session):
            if thread.is_transcript:
                yield from turns(thread, (), {}, everything=False)

    def _calls(self, arguments: _Arguments) -> Iterator[Moment]:
        """Yields the calls. A call with no time is placed where its session was last active."""
        active = cache(lambda: last_active(self._db))
        for call in filters.in_scope(self._db, self._scope):
            if not self._selection.verdicts or call.verdict in self._selection.verdicts:
                yield Moment(
                    time=call.time or rfc3339(active()[call.session]),
                    kind=Happening.CALL,
                    text=call.command or self._described(call, arguments),
                    agent=call.agent,
                    session=call.session,
                    call=call.id,
                    call_number=call.number,
                    tool=call.tool,
                    verdict=call.verdict,
                    reason=call.reason,
                    evidence=call.evidence,
                )

    def _described(self, call: CallView, arguments: _Arguments) -> str:
        """Describes a call that has no command. Calls that share an id and a time take their arguments in order."""
        if said := arguments.get(key := (call.id, call.tool, call.time)):
            arguments[key] = said[1:]
        text: str = (said or arguments.get((call.id, call.tool), [""]))[0]
        query = "SELECT paths FROM calls WHERE number = ?"
        return text or self._db.execute(query, (call.number,)).fetchone()[0] or call.target or ""

    def _host(self) -> Iterator[Moment]:
        if not self._db.execute("SELECT 1 FROM events").fetchone():
            return
        roots, lineage = (
            process_origins.launches(self._db),
            Lineage(self._db, self._ledger, process_origins.SWEPT_BATCHES),
        )
        owners = _Owners(self._db)
        start = self._selection.since
        if self._scope.sessions is not None:
            start = max(start, self._first_sign(roots))
        waiting: Spool[TracedEvent] = Spool(TracedEvent)  # events wait here until their processes' exits are known
        exits: SpilledDict[str, tuple[int, int | None]] = SpilledDict()
        for seen in process_origins.sweep(self._db, roots, start, self._selection.until):
            if seen.what == "touch" or (seen.what == "exec" and self._is_wanted(seen.origin)):
                waiting.append(seen)
            elif seen.what == "exit" and seen.parent and self._is_wanted(seen.origin):
                exits[seen.parent] = seen.time, seen.status
        for seen in waiting:
            yield from self._of_host(seen, exits.get(seen.key, (None, None)), lineage, owners)

    def _first_sign(self, roots: Mapping[tuple[int, int], Origin]) -> int:
        query = "SELECT time FROM events WHERE entry = ? AND position = ?"
        first = min((place for place, origin in roots.items() if self._is_wanted(origin)), default=None)
        return int(self._db.execute(query, first).fetchone()[0]) - SECOND if first else self._extent[0]

    def _is_wanted(self, origin: Origin | None) -> bool:
        return self._scope.is_everything or (origin is not None and self._scope.has(origin.agent, *origin.sessions))

    def _of_host(
        self,
        seen: TracedEvent,
        end: tuple[int | None, int | None],
        lineage: Lineage,
        owners: _Owners,
    ) -> Iterator[Moment]:
        event, origin = lineage.event(seen.entry, seen.position), seen.origin
        moment = Moment(
            time=rfc3339(seen.time),
            kind=Happening.PROCESS,
            text="",
            agent=origin.agent if origin else None,
            session=origin.sessions[0] if origin and len(origin.sessions) == 1 else None,
            call=origin.call if origin else None,
            call_number=origin.call_number if origin else None,
            pid=seen.pid,
            evidence=(seen.entry,),
        )
        if isinstance(event, Exec):
            yield replace(
                moment,
                text=command_line(event.exe, event.argv) + (" …" if event.cut else ""),
                end=None if end[0] is None else rfc3339(end[0]),
                ppid=event.ppid,
                process=seen.key,
                parent=seen.parent,
                depth=seen.depth if origin else None,
                own=bool(origin and origin.own and seen.depth),
                reason="no call accounts for it" if origin and origin.unrecorded else None,
                status=end[1],
            )
        # An agent opens its own files for every append, and audit cannot tell that from another program's write.
        elif isinstance(event, Touch) and (event.action != "write" or (origin and not origin.own)):
            name = event.path or event.destination or ""
            path, agent, session = owners.of(name) or owners.of(event.destination or "") or (name, None, None)
            if self._is_wanted(origin) or (agent and self._scope.has(agent, session)):
                verb = "wrote to" if event.modified else _TOUCHES[event.action] if event.path else "replaced"
                what = f"{event.path} to {event.destination}" if event.path and event.destination else path
                text = f"{command_line(event.exe, ())} {verb} {what}"
                agent, session = agent or moment.agent, session or moment.session
                yield replace(moment, kind=Happening.FILE, text=text, path=path, agent=agent, session=session)

    def _mirrored(self) -> Iterator[Moment]:
        noticed = "SELECT id, base || '/' || name, agent, session FROM files WHERE id IN (SELECT file FROM notices)"
        files = self._db.execute(noticed)
        chosen = {number: rest for number, *rest in files if self._scope.has(*rest[1:])}
        for notice in notices.select(self._db, "file IS NOT NULL ORDER BY time, entry"):
            if notice.file in chosen and notice.what in _NOTICES:
                path, agent, session = chosen[notice.file]
                yield Moment(
                    time=rfc3339(notice.time),
                    kind=Happening.FILE,
                    text=f"{_NOTICES[notice.what]}: {path}",
                    agent=agent,
                    session=session,
                    path=path,
                    evidence=(notice.entry,),
                )

    def _settings(self) -> Iterator[Moment]:
        for each in sorted(SettingsVersions(self._ledger).read().by_entry.values(), key=lambda each: each.version.time):
            version, author = each.version, each.author
            agent, session, call = (author.agent, author.session, author.call) if author else (None, None, None)
            if version.what != "found" and (self._scope.is_everything or (agent and self._scope.has(agent, session))):
                yield Moment(
                    time=rfc3339(version.time),
                    kind=Happening.FILE,
                    text=f"Settings {version.what}: {version.location.path}",
                    agent=agent,
                    session=session,
                    call=call,
                    path=version.location.path,
                    evidence=(each.entry,),
                )

    def _accesses(self) -> Iterator[Moment]:
        selection = replace(self._selection, kinds=(), verdicts=())
        for step in Footprint(self._db, self._ledger, selection).steps() if self._footprint else ():
            remarks = ", ".join([step.source, *remarks_on(replace(step, sensitive=False))])
            yield Moment(
                time=step.time,
                kind=Happening.ACCESS,
                text=f"{step.action} {step.target} ({remarks})",
                agent=step.agent,
                session=step.session,
                call=step.call,
                call_number=step.call_number,
                pid=step.pid,
                own=step.own,
                evidence=step.evidence,
                action=step.action,
                target=step.target,
                source=step.source,
                sensitive=step.sensitive,
            )

    def _findings(self) -> Iterator[Moment]:
        kinds = set(self._selection.kinds) & self._finding_kinds
        severities = self._selection.severities or tuple(Severity)
        for each in listing.list_findings(self._db, everything=True):
            of_kind = not kinds or each.kind in kinds or Happening.FINDING in self._selection.kinds
            if of_kind and each.severity in severities and self._scope.has_finding(each):
                yield Moment(
                    time=each.time,
                    end=each.last,
                    kind=Happening.FINDING,
                    text=each.summary,
                    agent=each.agent,
                    session=each.session,
                    call=next(iter(each.calls), each.actor.call if each.actor else None),
                    finding=each.id,
                    finding_kind=each.kind,
                    severity=each.severity,
                    pid=each.actor.pid if each.actor else None,
                    path=each.path,
                    evidence=each.evidence,
                )

    def _gaps(self) -> Iterator[Moment]:
        """Yields the gaps in watching or in host evidence while the chosen sessions were active."""
        first, last = self._extent
        found = [*self._host_gaps(first, last), *self._watch_gaps()]
        for start, end, text, evidence in sorted(found):
            if self._scope.is_everything or (start <= last and end >= first):
                yield Moment(time=rfc3339(start), end=rfc3339(end), kind=Happening.GAP, text=text, evidence=evidence)

    def _host_gaps(self, first: int, last: int) -> Iterator[tuple[int, int, str, tuple[int, ...]]]:
        if not runs.last_start(self._db):  # a bundle, which does not say when the host was covered
            return
        spans = self._db.execute("SELECT start, end, cause, entry FROM spans ORDER BY start").fetchall()
        reached = first if not spans or 0 < first < spans[0][0] - SECOND else spans[0][0]
        for start, end, cause, entry in spans:
            if start > reached:
                why = f": {cause}" if cause else ""
                yield reached, start, f"No host evidence for {_lasting(start - reached)}{why}", (entry,)
            reached = max(reached, end)
        if last > reached + SECOND or (last and not spans):
            yield reached, last, f"No host evidence for {_lasting(last - reached)}", ()

    def _watch_gaps(self) -> Iterator[tuple[int, int, str, tuple[int, ...]]]:
        for notice in notices.select(self._db, "what = ?", str(What.RESTARTED)):
            text = f"Sentinel was not watching for {_lasting(notice.time - notice.detail.since)}"
            yield notice.detail.since, notice.time, text, (notice.entry,)

    @cached_property
    def _extent(self) -> tuple[int, int]:
        """From the first prompt or call of the chosen sessions to their last."""
        files, chosen = self._scope.files
        times = f"SELECT file, min(time) AS first, max(time) AS last FROM {{}} WHERE file IN ({files}) GROUP BY file"
        said = f"{times.format('prompts')} UNION ALL {times.format('calls')}"
        query = f"SELECT agent, session, first, last FROM ({said}) JOIN files ON id = file WHERE first IS NOT NULL"
        spans = [
            span for agent, session, *span in self._db.execute(query, (chosen,)) if self._scope.has(agent, session)
        ]
        return min((first for first, _ in spans), default=0), max((last for _, last in spans), default=0)


def _lasting(span: int) -> str:
    return duration(span) if span >= SECOND else "under a second"
