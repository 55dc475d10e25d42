"""Answers the requests about incidents. `detect` groups the findings, and `investigate` tells the story."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from sentinel.agents.registry import agent_of_process
from sentinel.detect.incidents import titles
from sentinel.detect.incidents.grouping import Incident, group
from sentinel.index import clues, listing
from sentinel.index.clues import Clue
from sentinel.index.file_events import Touches
from sentinel.index.sessions import projects
from sentinel.investigate import filters, story
from sentinel.investigate.leads import SessionReader
from sentinel.investigate.records import Story
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.findings import CHANGES, Severity
from sentinel.model.views import AlertView, CauseView, IncidentView, Selection, SessionView

_OF_AN_AGENT = ("recording-off", "unrecorded-command")  # whose actor is the agent's own process


class Incidents:
    """Groups the store's findings into incidents, and answers requests. It is valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._all = group(clues.select(db))
        self._reader = SessionReader(db, ledger)

    @cached_property
    def _agents(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT DISTINCT session, agent FROM files WHERE session IS NOT NULL"))

    def listed(self, selection: Selection, everything: bool, prompts: bool) -> list[IncidentView]:
        """Lists the incidents with a finding in the selection, with the open, the worst and the latest first."""
        found = [each for each in self._all if everything or each.is_open]
        if selection.findings:  # and no other incident of the same sessions
            found = [each for each in found if each.id == selection.findings[0]]
        elif selection != Selection():
            wanted = {each.id for each in filters.findings(self._db, selection, everything=True)}
            found = [each for each in found if any(clue.id in wanted for clue in each.clues)]
        views = [self._view(each, prompt=prompts) for each in found]
        return sorted(views, key=lambda view: (view.open, view.severity.rank, view.last, view.id), reverse=True)

    def story(self, number: int) -> Story:
        incident = self._numbered(number)
        view, cause = self._view(incident, prompt=True), titles.cause_of(incident)
        agent = titles.agent_behind(cause, self._agents)
        main = titles.main_clue(incident)
        ordered = sorted(incident.clues, key=lambda clue: clue is not main)
        return story.tell(self._db, self._reader, view, ordered, cause, agent.title if agent else None)

    def narrowed(self, selection: Selection) -> Selection:
        """Replaces the selection's incident id with the incident's findings and sessions."""
        assert selection.incident is not None
        if selection.sessions or selection.projects:
            raise SentinelError("An incident chooses its own sessions. Leave out the session or the project.")
        incident = self._numbered(selection.incident)
        findings = tuple(clue.id for clue in incident.clues)
        return replace(selection, incident=None, findings=findings, concerned=_sessions(incident))

    def with_incidents(self, sessions: list[SessionView]) -> list[SessionView]:
        numbers: defaultdict[str, list[int]] = defaultdict(list)
        for incident in self._all:
            for session in _sessions(incident) if incident.is_open else ():
                numbers[session].append(incident.id)
        return [replace(each, incidents=tuple(numbers[each.id])) for each in sessions]

    def alerts(self) -> Iterator[AlertView]:
        """Yields alerts for the open incidents, and for recent drills and key enrolments."""
        told = {each.id: each for each in listing.list_alerts(self._db, clock.now() - clock.DAY)}
        opened = [each for each in self._all if each.is_open]
        others = told.keys() - {clue.id for incident in opened for clue in incident.clues}
        news = [clue for number in others for clue in clues.select(self._db, "id = ?", number)]
        drills = group(clue for clue in news if clue.finding.drill)
        for incident in (*opened, *drills, *(Incident((clue,)) for clue in news if not clue.finding.drill)):
            main = titles.main_clue(incident)
            own = [told[clue.id] for clue in incident.clues if clue.id in told]
            yield AlertView(self._view(incident), tuple(sorted(own, key=lambda each: each.id != main.id)))

    def _numbered(self, number: int) -> Incident:
        """Finds an incident by the id of any of its findings, so that an id outlasts a merge or a withdrawal."""
        own = clues.select(self._db, "id = ?", number) if 0 <= number < 2**63 else []
        known = self._all
        if own and own[0].finding.severity is Severity.INFO:
            known = group([*own, *(clue for incident in known for clue in incident.clues)])
        for incident in known:
            alarms = tuple(clue for clue in incident.clues if clue.finding.severity is not Severity.INFO)
            if alarms and any(clue.id == number for clue in incident.clues):
                return Incident(alarms)
        if own:
            raise SentinelError(f"Finding {number} is `info`, and in no incident. See: sentinel findings {number}")
        raise SentinelError(f"There is no incident {number}. See: sentinel incidents --all")

    def _view(self, incident: Incident, *, prompt: bool = False) -> IncidentView:
        acting = self._acting(cause := titles.cause_of(incident), incident)
        blame, sessions, project = cause.blame, _sessions(incident), self._project(incident, acting)
        asked = self._reader.prompt(acting, blame.time if blame else cause.finding.time) if acting and prompt else None
        agent = titles.agent_behind(cause, self._agents)
        call, guessed = (blame.call, blame.guessed) if blame else (None, False)
        return IncidentView(
            id=incident.id,
            severity=incident.severity,
            title=titles.title(incident, self._agents, acting, project),
            first=clock.rfc3339(min((clue.blame or clue.finding).time for clue in incident.clues)),
            last=clock.rfc3339(max(max(clue.end, (clue.blame or clue.finding).time) for clue in incident.clues)),
            sessions=sessions,
            findings=tuple(clue.id for clue in incident.clues),
            cause=CauseView(acting, call, asked, guessed) if acting else None,
            open=incident.is_open,
            agent=agent.name if agent else titles.main_clue(incident).finding.agent,
            project=project,
            command=story.command_of(cause, incident.clues),
        )

    def _acting(self, cause: Clue, incident: Incident) -> str | None:
        """Returns the session that caused the incident. If the call is lost, that is the one the agent was writing."""
        finding = cause.finding
        if cause.blame:
            return cause.blame.session
        if finding.kind not in (*CHANGES, "cleaner-loop"):
            return cause.sessions[0] if len(cause.sessions) == 1 else None
        if not (finding.actor and titles.agent_behind(cause, {})):
            return None
        above = {each.pid for each in finding.actor.ancestors if agent_of_process(each.exe, each.argv)}
        for clue in incident.clues:
            if len(clue.sessions) != 1 or not (actor := clue.finding.actor):
                continue
            writes = Touches(self._db).near(clue.finding.paths[0], finding.time, "") if clue.finding.paths else []
            if not above.isdisjoint((actor.process.pid, *(each.pid for each in writes))):
                return clue.sessions[0]
        return None

    def _project(self, incident: Incident, acting: str | None) -> str | None:
        """Returns the acting session's project, or else the one that all sessions share, or the agent's own folder."""
        if acting and (own := projects(self._db, [acting])):
            return own[acting]
        if folders := set(projects(self._db, _sessions(incident)).values()):
            return folders.pop() if len(folders) == 1 else None
        query = "SELECT cwd FROM witnessed WHERE session = ? AND cwd IS NOT NULL LIMIT 1"
        if reported := self._db.execute(query, (acting,)).fetchone():
            return str(reported[0])
        working = (clue.finding for clue in incident.clues if clue.finding.kind in _OF_AN_AGENT)
        return next((finding.actor.process.cwd for finding in working if finding.actor), None)


def _sessions(incident: Incident) -> tuple[str, ...]:
    acting = (clue.blame.session for clue in incident.clues if clue.blame and clue.blame.session)
    return tuple(dict.fromkeys((*acting, *(session for clue in incident.clues for session in clue.sessions))))
