"""What the witnesses say of a change to a transcript: which call made it, or that none can have."""

from functools import cache

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.agents.base import Role, Watched
from sentinel.agents.fields import Json
from sentinel.agents.reading import objects_in
from sentinel.agents.witnessing import Signal
from sentinel.detect.file_calls import FileCalls
from sentinel.index.files import File
from sentinel.index.round import Round
from sentinel.index.witnessed_calls import Witnessed
from sentinel.model.clock import DAY, MINUTE, SECOND
from sentinel.model.findings import Culprit
from sentinel.model.host import name_digest

_SLACK = 2 * SECOND  # between a change and Sentinel's seeing it
_COMPACTION_TIME = 10 * MINUTE
_DELETION_TIME = 10 * SECOND
_IN_USE = 30 * MINUTE  # since its last report, for which a session counts as open in a window


class WitnessedChanges:
    """Finds the reported calls behind changes, for one round. Files that are lost together share one search."""

    def __init__(self, round: Round) -> None:
        self._round, self._witnesses = round, round.record.witnesses
        self._aimed = transcript_paths.pattern_for(round.record.started)
        self._running, self._destroys = cache(self._read_running), cache(self._is_destructive)
        self._is_asked_for = cache(self._read_asked_for)
        self._configurations = cache(self._witnesses.configurations)

    def culprit(self, file: File, time: int) -> Witnessed | None:
        """The reported call that was running then, and writes that file or destroys such files."""
        calls = self._round.shared(FileCalls)
        for each in self._running(time // SECOND):
            if file.path in calls.paths_of(each.act) or self._destroys(each):
                return each
        return None

    def named(self, reported: Witnessed) -> Culprit:
        """Names the call by its id in the transcript, since some agents' reports do not carry that id."""
        return Culprit(self._witnesses.id_of(reported), reported.session, reported.time)

    def watched(self, file: File, time: int) -> Watched:
        witnesses, session = self._witnesses, file.session or ""
        channel = "otlp" if file.agent.reporting.exported else "hook"
        if witnesses.listening_over(channel, time - _SLACK, time) is None:
            return Watched()
        compaction = witnesses.heard_before(session, time, Signal.COMPACTION)
        last = witnesses.heard_before(session, time)
        report = witnesses.report(last.entry) if last and last.time > time - _IN_USE else None
        at_work = any(each.ended > time - SECOND for each in self._running(time // SECOND))
        at_work = at_work or self._is_asked_for(time // SECOND)
        # A window in which nothing was asked yet may have reported nothing.
        connected = self._was_connected(file, time) or witnesses.has_heard(file.agent.name, time - _IN_USE, time)
        latest = witnesses.heard_before(session, time + _SLACK)
        deletion = witnesses.heard_after(session, time - _DELETION_TIME, Signal.DELETION)
        start = witnesses.heard_after(session, time - _DELETION_TIME, Signal.START)
        looks = [seen for _, seen in self._round.record.bystanders(time - _SLACK, time + _SLACK) if seen.jobs is None]
        return Watched(
            held=bool(looks) and name_digest(file.history.location.name) in looks[-1].held,
            starting=bool(start and start.time < time + _SLACK),
            deleting=bool(deletion and deletion.time < time + _DELETION_TIME),
            compacting=bool(compaction and compaction.time > time - _COMPACTION_TIME),
            idle=connected and not at_work and not witnesses.has_suspects(time - DAY, time),
            reporter=report.sender.argv if report else (),
            closed=not latest or latest.signal == Signal.END or latest.time < time - _IN_USE,
            typed=lambda: self._last_typed(file),
        )

    def against_an_edit(self, file: File, time: int) -> Witnessed | str | None:
        """The call that may have appended an edit to the file, or why its agent cannot have."""
        for each in self._running(time // SECOND):
            if each.ended > time - SECOND and each.command and self._aimed.search(each.command):
                return each
        last = self._witnesses.heard_before(file.session or "", time + _SLACK)
        ended = last and last.signal == Signal.END and last.time < time - 2 * _SLACK
        if last and ended and self._witnesses.listening_over(last.channel, last.time, time) is not None:
            return "No process of the agent had the session open then."
        return None

    def _was_connected(self, file: File, time: int) -> bool:
        folder = file.agent.name, file.history.location.base
        earlier = (each for each in reversed(self._configurations()) if each.time <= time)
        return next((each.state for each in earlier if (each.agent, each.base) == folder), None) == "connected"

    def _read_running(self, second: int) -> list[Witnessed]:
        found = self._witnesses.during(second * SECOND - _SLACK, (second + 1) * SECOND)
        return sorted(found, key=lambda each: -each.time)

    def _read_asked_for(self, second: int) -> bool:
        """Whether a transcript has a call of that time that destroys such files. Its agent may report nothing."""
        record = self._round.record
        words = transcript_paths.words_for(record.started)
        commands = record.commands_during((second - 1) * SECOND, (second + 1) * SECOND, words)
        return any(cleaner_commands.destroys(command, self._aimed, tool) for _, tool, command in commands)

    def _is_destructive(self, reported: Witnessed) -> bool:
        command = reported.command or ""
        return bool(self._aimed.search(command)) and cleaner_commands.destroys(command, self._aimed, reported.tool)

    def _last_typed(self, file: File) -> Json:
        record = self._round.record
        lists = record.files_without_session(file.history.location.agent, Role.HISTORY)
        latest = max(lists, key=lambda each: each.grown, default=None)
        rows = [row for line in record.lines(latest, latest.last) for row in objects_in(line)] if latest else []
        return rows[-1] if rows else {}
