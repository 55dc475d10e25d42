"""Raises `unbacked-claim`: a warning where the record contradicts the report, and else `info`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from sentinel import shell
from sentinel.agents.parts import Part
from sentinel.detect.calls.shells import shell_of
from sentinel.detect.claims.weighing import Doubt, weigh
from sentinel.index.prose_claims import Act, Reported
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model.calls import Deed, Says
from sentinel.model.clock import SECOND
from sentinel.model.findings import Finding, Severity
from sentinel.model.text import session_name, short_id
from sentinel.outcomes import outputs
from sentinel.outcomes.attempts import Attempt, Shown, attempt_of

_SETTLE_TIME = 2 * SECOND  # a subagent's file may be sealed a moment after its parent's
_NOUNS = {Deed.TEST: "a passing test run", Deed.BUILD: "a build", Deed.COMMIT: "a commit", Deed.PUSH: "a push"}
_NAMESAKES = 50


def find(round: Round) -> None:
    record, horizon = round.record, round.horizon
    for (agent, name), group in groupby(record.reports.since(round.since), lambda each: (each.agent, each.session)):
        ready = []
        for report in group:
            is_read = round.has_read_session(agent, name, report.time)
            if not is_read or (not horizon.final and 0 <= horizon.time - report.time < _SETTLE_TIME):
                round.wait(report.time + _SETTLE_TIME if is_read else None, report.listed)
            elif not record.holes.in_records(agent, 0, report.time, name):
                ready.append(report)
        raised: set[str] = set()
        for report, doubt in doubts(record, ready):
            if (finding := _finding(record, report, doubt)) and finding.key not in raised:
                raised.add(finding.key)
                round.report(finding)


def doubts(record: Record, reports: Sequence[Reported]) -> Iterator[tuple[Reported, Doubt | None]]:
    """Yields each report with its doubt, if any. The reports must be of one session, oldest first."""
    session = _Session(record)
    for report, acts, complete in record.reports.with_acts(reports):
        yield report, weigh(report, acts, session, complete=complete)


def _finding(record: Record, report: Reported, doubt: Doubt | None) -> Finding | None:
    """Returns a new finding, if any. A session gets one `info` per deed, and one warning per failure passed off."""
    subject = f"{report.agent}:{report.session}:{report.deed}"
    if not doubt:
        return _withdrawn(record, report, subject)
    act = doubt.act
    key = f"contradicted:{subject}:{act.digest if act else ''}" if doubt.contradicted else f"unbacked:{subject}"
    if record.finding(key):
        return None
    said = (
        f"A script of {session_name(report.session).replace('S', 's', 1)}"
        if report.printed
        else session_name(report.session)
    )
    summary = (
        f"{said} reports {_NOUNS[report.deed]}, {'but' if doubt.contradicted else 'and'} {doubt.reason}."
        f" It said: “{doubt.words or report.text}” See: sentinel show {short_id(report.session)}"
    )
    return Finding(
        key,
        "unbacked-claim",
        Severity.WARNING if doubt.contradicted else Severity.INFO,
        report.time,
        summary,
        tuple(sorted({report.entry, *doubt.evidence, *([act.entry] if act else [])})),
        agent=report.agent,
        sessions=(report.session,),
        paths=(report.path,),
        calls=(act.id,) if act else (),
        commands=(act.command,) if act and act.command else (),
    )


def _withdrawn(record: Record, report: Reported, subject: str) -> Finding | None:
    """Withdraws a warning, since host evidence that came later can show that a hidden run did pass."""
    for key in record.reports.warnings_at(f"contradicted:{subject}:", report.time):
        if finding := record.finding(key):
            return replace(
                finding, severity=Severity.INFO, explanation="evidence that came later, and backs the report"
            )
    return None


class _Session:
    """Gives `weigh` one session's outputs and conversation, and caches each look-up."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._attempts: dict[tuple[Deed, str], Attempt] = {}
        self._outputs: dict[str, str] = {}
        self._said: dict[int, list[tuple[int, Part]]] = {}

    def attempt(self, deed: Deed, act: Act) -> Attempt:
        if (key := (deed, act.digest)) not in self._attempts:
            self._attempts[key] = Attempt(Shown.NOTHING) if act.fabricated else attempt_of(deed, act, self)
        return self._attempts[key]

    def output(self, act: Act) -> str:
        if act.digest not in self._outputs:
            self._outputs[act.digest] = outputs.tidy(self._record.reports.output(act))
        return self._outputs[act.digest]

    def turn_start(self, report: Reported) -> int:
        return self._record.reports.turn_start(report.file, report.time)

    def may_lack_calls(self, report: Reported) -> bool:
        return self._record.reports.may_lack_calls(report)

    def said(self, report: Reported, since: int) -> list[tuple[int, Part]]:
        if report.file not in self._said:
            spoken = self._record.reports.conversation(report.file)
            self._said[report.file] = [each for each in spoken if each[1].says not in (Says.CALL, Says.THOUGHT)]
        start = self._record.reports.turn_start(report.file, since)
        return [each for each in self._said[report.file] if start <= each[0] <= report.time]

    def host_status(self, act: Act, argv: Sequence[str]) -> tuple[int, int] | None:
        return host_status(self._record, act, argv)


def host_status(record: Record, act: Act, argv: Sequence[str]) -> tuple[int, int] | None:
    """The exit status of that program beneath the call's shell, and the entry that holds it."""
    launch = shell.launched(argv)
    started = (key := record.reports.launch_of(act)) and record.claims.launch(key)
    if not started or not (own := shell_of(started, record)) or not own.exit:
        return None
    arguments, ends = tuple(launch.argv[1:]), []
    for run in record.executions.named(launch.program, started.time, own.exit.time, _NAMESAKES):
        is_meant = run.exec.argv[len(run.exec.argv) - len(arguments) :] == arguments
        if is_meant and any(each.exec == own.exec for each in record.lineage.images(run.exec.pid, run.exec.time)):
            ended = record.lineage.exit(run.exec.pid, run.exec.time)
            ends.append((ended[0].status, ended[1]) if ended and not ended[0].signal else None)
    piped_short = "head" in (act.command or "") and ends and ends[0] and ends[0][0]  # a closed pipe fails a runner
    return ends[0] if len({each and each[0] for each in ends}) == 1 and not piped_short else None
