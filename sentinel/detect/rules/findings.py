"""Builds the findings for rule matches, rule changes and broken rules."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256

from msgspec.structs import replace

from sentinel.agents.registry import agent_named
from sentinel.detect.rules.origins import Origins
from sentinel.detect.rules.search import Match
from sentinel.detect.rules.sql_runner import Seen
from sentinel.index.round import Round
from sentinel.index.rule_inputs import SealedSet
from sentinel.index.shell_calls import SLACK
from sentinel.model.clock import DAY, MINUTE
from sentinel.model.findings import Finding, Severity
from sentinel.model.rules import Problem, Rule
from sentinel.model.text import counted, session_name, shorten

_MATCH = "rule-match"
_BROKEN = "rule-broken"
_KEPT = 30
_NAMED = 4  # files, and hosts, in a summary
_OF_FILES = frozenset({"file_access", "file_event"})  # the categories in which a command may not show its files
_COMMAND_LENGTH = 1000
_ROW_DELAY = 10 * MINUTE  # at most, between the time of a call and the start of its shell


@dataclass
class _Tally:
    rule: Rule
    old: Finding | None
    events: dict[object, Seen] = field(default_factory=dict)  # the first few that differ
    places: dict[tuple[int, int], bool] = field(default_factory=dict)  # with whether each was counted before
    paths: dict[str, None] = field(default_factory=dict)
    hosts: dict[str, None] = field(default_factory=dict)
    last: int = 0
    listed: int = 0  # the last entry at which one of them became known

    def add(self, seen: Seen, is_counted: bool) -> None:
        self.places[seen.entry, seen.place] = is_counted
        self.last, self.listed = max(self.last, seen.time), max(self.listed, seen.entry, seen.listed)
        if len(self.events) < _KEPT:
            self.events.setdefault((seen.event.call, seen.event.command_line, seen.event.target), seen)
        if seen.event.target and seen.event.category != "network_connection" and len(self.paths) < _KEPT:
            self.paths[seen.event.target.removeprefix("~/")] = None


def report_matches(round: Round, matches: Iterable[Match]) -> None:
    """Reports the matches. A finding's evidence ends with the last entry counted, so a repeat counts nothing twice."""
    tallies: dict[str, _Tally] = {}
    finder = _Finder(round)
    for rule, subject, events in matches:
        for seen in events:
            key, is_counted = finder.key_for(rule, subject, seen)
            if key not in tallies:
                tallies[key] = _Tally(rule, round.record.finding(key))
            tally = tallies[key]
            if seen.event.category == "network_connection" and seen.event.target and len(tally.hosts) < _NAMED:
                tally.hosts[seen.event.target] = None
            if not tally.old or max(seen.entry, seen.listed) > tally.old.evidence[-1]:
                tally.add(seen, is_counted)
    for key, tally in tallies.items():
        if tally.places:
            round.report(_finding(round, key, tally))
    for finding in round.record.findings_revised(_MATCH, round.horizon.time - DAY):
        if finding.agent and not finding.sessions and not (finding.key in tallies and tallies[finding.key].places):
            _attribute(round, finding)


def _attribute(round: Round, finding: Finding) -> None:
    """Adds a session and call to a process's finding. A script's call may be sealed later, and match no rule."""
    if finding.actor and round.horizon.time - finding.time < DAY:
        came = Origins(round.record).trace(finding.actor.process.pid, finding.time)[0]
        if came.session and came.call:
            summary = finding.summary.replace(f"Process {finding.actor.process.pid}", session_name(came.session), 1)
            round.report(replace(finding, sessions=(came.session,), calls=(came.call,), summary=summary))


class _Finder:
    """Chooses the finding for a match. A shell sealed before its call is filed under its agent's process.

    The call joins that finding when it comes, and so do the later matches of its session.
    """

    def __init__(self, round: Round) -> None:
        self._record, self._of_processes = round.record, cache(self._read_of_processes)

    def key_for(self, rule: Rule, subject: str, seen: Seen) -> tuple[str, bool]:
        """Returns the key of the event's finding, and whether that has already counted the event as a shell."""
        prefix = f"rule:{rule.name}:"
        key = prefix + _digest(subject)
        others = [each for each in self._of_processes(prefix) if each.key != key]
        for finding in others:
            if seen.event.source == "transcript" and self._has_shell(finding, seen):
                return finding.key, True
        return next((each.key for each in others if seen.event.session in each.sessions), key), False

    def _has_shell(self, finding: Finding, seen: Seen) -> bool:
        event = seen.event
        if not event.agent or finding.agent != event.agent:
            return False
        command = agent_named(event.agent).as_run(event.command_line or "")
        if shorten(command, _COMMAND_LENGTH) not in finding.commands:
            return False
        launches = self._record.claims.launches_during(seen.time - _ROW_DELAY, seen.time + _ROW_DELAY)
        shells = (each for each in launches if each.command == command and each.entry in finding.evidence)
        return any((self._record.claims.call_for(each, SLACK) or [None])[0] == event.call for each in shells)

    def _read_of_processes(self, prefix: str) -> list[Finding]:
        return [each for each in self._record.findings_keyed(prefix) if each.actor and each.agent]


def _finding(round: Round, key: str, tally: _Tally) -> Finding:
    rule, first = tally.rule, min(tally.events.values(), key=lambda seen: seen.time)
    events = [seen.event for seen in tally.events.values()]
    old = tally.old or Finding(key, _MATCH, rule.severity, first.time, "", (), first.event.agent, count=0)
    count = old.count + sum(not is_counted for is_counted in tally.places.values())
    entries = sorted({*old.evidence, *(entry for entry, _ in tally.places), tally.listed})
    actor = next((each for each in tally.events.values() if each.event.process_id is not None), None)
    finding = replace(
        old,
        severity=rule.severity,
        explanation=None,
        deed=rule.deed,
        count=count,
        last=max(tally.last, old.last or old.time) if count > 1 else None,
        evidence=(*entries[:-1][:_KEPT], entries[-1]),
        sessions=_joined(old.sessions, (each.session for each in events)),
        calls=_joined(old.calls, (each.call for each in events)),
        paths=_joined(old.paths, tally.paths),
        commands=_joined(old.commands, (shorten(each.command_line or "", _COMMAND_LENGTH) for each in events)),
        actor=old.actor or (actor and round.record.lineage.actor(actor.event.process_id or 0, actor.time)),
    )
    process = f"Process {finding.actor.process.pid}" if finding.actor else "A call"
    who = session_name(finding.sessions[0]) if finding.sessions else process
    what = next(iter((*finding.commands, *finding.paths)), first.event.tool or first.event.image or "")
    times = f" {count:,} times, first" if count > 1 else ""
    by_tool = not finding.commands and finding.calls and first.event.call == finding.calls[0]
    tool = f"its {shorten(first.event.tool or '', 40)} call {shorten(finding.calls[0], 80)} on " if by_tool else ""
    files = finding.paths[:_NAMED] if _OF_FILES.intersection(rule.categories) else ()
    named = "".join(
        f" {label}: {', '.join(f'`{shorten(each, 100)}`' for each in some)}."
        for label, some in (("Files", files), ("Hosts", tally.hosts))
        if some
    )
    summary = (
        f"{rule.title.rstrip('.')}. {who} matched this rule{times} with {tool}`{shorten(what, 100)}`.{named}"
        f" See: sentinel rules hunt {rule.name}"
    )
    return replace(finding, summary=summary)


def report_change(round: Round, new: SealedSet, old: SealedSet | None) -> None:
    """Reports changes to the user's rule files. Shipped rules change with the program, and are left out."""
    now, then = (
        {file.path: file for file in each.rules.files if not file.shipped} if each else {} for each in (new, old)
    )
    changes = {
        path: "added" if path not in then else "removed" if path not in now else "changed"
        for path in sorted({*now, *then})
        if now.get(path) != then.get(path)
    }
    if changes:
        summary = f"The rules changed: {', '.join(f'{path} was {how}' for path, how in changes.items())}."
        round.report(Finding(f"rules:{new.entry}", "rules-changed", Severity.INFO, new.time, summary, (new.entry,)))


def report_problems(round: Round, sealed: SealedSet, problems: Iterable[Problem]) -> None:
    """Reports each broken rule, and withdraws the findings on rules that are no longer broken."""
    current = {_key(problem): problem for problem in problems}
    for key, problem in current.items():
        _report(round, key, sealed, f"A rule is not in force. {problem} See: sentinel rules test")
    for old in round.record.findings_revised(_BROKEN, 0):
        if old.key not in current and old.severity is not Severity.INFO and old.evidence[-1] < sealed.entry:
            summary = f"Withdrawn, since the rules have changed: {old.summary}"
            round.report(replace(old, severity=Severity.INFO, summary=summary, explanation="a change of rules"))


def report_failure(round: Round, sealed: SealedSet, rule: Rule, reason: str, pause: int) -> None:
    problem = Problem(rule.file, rule.name, f"it {reason}")
    summary = f"A rule missed some events, and pauses for {counted(pause, 'minute')} each time. {problem}"
    _report(round, _key(problem), sealed, summary)


def _report(round: Round, key: str, sealed: SealedSet, summary: str) -> None:
    old = round.record.finding(key)
    round.report(Finding(key, _BROKEN, Severity.WARNING, old.time if old else sealed.time, summary, (sealed.entry,)))


def _key(problem: Problem) -> str:
    return f"rule-broken:{_digest(f'{problem.file}:{problem.rule}')}"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _joined(old: tuple[str, ...], new: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*old, *filter(None, new))))[:_KEPT]
