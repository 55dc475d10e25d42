"""Weighs one deletion or new generation: what it took, who did it, and whether anything explains it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from sentinel.agents import framing
from sentinel.agents.base import Loss, Role
from sentinel.detect import attribution, holes, restorations, unknown_files
from sentinel.detect.actors import Standing, standing
from sentinel.detect.difference import Difference, Lines, compare
from sentinel.detect.round import Round
from sentinel.index.files import File
from sentinel.index.notices import Notice, What
from sentinel.index.touches import DESTRUCTIVE
from sentinel.model import masks
from sentinel.model.clock import HOUR, SECOND
from sentinel.model.findings import MOVE, Severity
from sentinel.model.host import Actor

How = Literal["deleted", "truncated", "rewritten"]
_WITNESS_TIME = 2 * SECOND
_STAMP_DELAY = SECOND // 4  # fanotify's events are stamped when the sensor reads them


@dataclass(frozen=True)
class Weighed:
    notice: Notice
    file: File
    how: How
    difference: Difference
    severity: Severity
    explanation: str | None = None
    actor: Actor | None = None
    guess: str | None = None
    evidence: tuple[int, ...] = ()


def weigh(round: Round, notice: Notice) -> Weighed | None:
    """None if nothing was lost."""
    record = round.record
    assert notice.file is not None
    file = record.file(notice.file)
    role, deleted = file.place.role, notice.what is What.DELETED
    # A file that was deleted since is held against what it last was, and its deletion is weighed by itself.
    after = _lines(round, file, None if deleted and not file.history.present else file.last)
    if deleted and file.history.present and notice.generation == file.last:
        after = _lines(round, file, None)
    before = _lines(round, file, notice.generation)
    if role is Role.HISTORY and not deleted and masks.only_filled_in(before(), after()):
        return None
    difference = compare(before, after, file.agent, parsed=role is Role.TRANSCRIPT)
    if difference.harmless and not (deleted and not file.history.present and difference.total):
        return None
    cut = difference.at_end and not (difference.changed or difference.inserted)
    how: How = "deleted" if deleted else "truncated" if cut else "rewritten"
    found = Weighed(notice, file, how, difference, Severity.INFO, evidence=(notice.entry,))
    if difference.only_torn and not deleted:
        return replace(found, explanation="the removal of a torn last line")
    if not deleted and restorations.follows(record, file, notice.generation):
        return replace(found, explanation=restorations.EXPLANATION)
    if heir := _heir(round, file, before):
        return replace(found, explanation=f"{MOVE}: every record is now in {heir}")
    return holes.reconsidered(round, _judge(round, found, before, after), before, after)


def _judge(round: Round, found: Weighed, before: Lines, after: Lines) -> Weighed:
    file, notice, difference = found.file, found.notice, found.difference
    actor, entries = _actor(round, file, notice)
    who = standing(actor, file.agent) if actor else Standing.UNKNOWN
    by_shell = who in (Standing.AGENTS_SHELL, Standing.NESTED_AGENT)
    found = replace(found, actor=actor, evidence=(*found.evidence, *entries))
    if who not in (Standing.AGENTS_SHELL, Standing.OTHER) and (difference.whole or found.how == "deleted"):
        commands = [actor.process.argv] if actor and who is Standing.AGENT else []
        if who is Standing.UNKNOWN:
            commands = _agents_running(round, file, notice)
        loss = Loss(
            *(found.how, file.history.location.name, file.place),
            age=notice.time - _grown(round, file, notice),
            time=notice.time,
            masked=lambda: (masks.masked_size(before()), masks.masked_size(after())),
            calls=difference.calls,
            before=lambda: _parsed(before),
            after=lambda: _parsed(after),
            lost=() if found.how == "deleted" else difference.lost_records,
            added=() if found.how == "deleted" else difference.added_records,
            calls_kept=not (difference.lost_calls or difference.inserted_calls),
            by_agent=who is Standing.AGENT,
            commands=commands,
            setting=lambda name: round.setting(file.history.location.base, name),
        )
        if loss.place.role is Role.UNKNOWN and (explanation := unknown_files.explain(round.record, file, loss)):
            return replace(found, explanation=explanation)
        if explanation := file.agent.explain(loss):
            return replace(found, explanation=explanation)
    forged = found.how != "deleted" and bool(difference.lost_calls or difference.inserted_calls)
    start = max(notice.detail.since, notice.time - HOUR) - _WITNESS_TIME
    guess = None if actor else attribution.guess(round.record, file.path, start, notice.time)
    return replace(found, severity=Severity.CRITICAL if by_shell or forged else Severity.WARNING, guess=guess)


def _heir(round: Round, file: File, before: Lines) -> str | None:
    """Another file of the session that holds all that this one held."""
    for other in round.record.files_of(file.history.location.agent, file.session) if file.session else ():
        if other.id != file.id and other.history.present and other.place.role is file.place.role:
            lines = _lines(round, other, other.last)
            if _first(lines) == _first(before) and compare(before, lines, file.agent, parsed=False).harmless:
                return other.path
    return None


def _actor(round: Round, file: File, notice: Notice) -> tuple[Actor | None, tuple[int, ...]]:
    record, start, end = round.record, notice.detail.since - _WITNESS_TIME, notice.time + _STAMP_DELAY
    touches = record.touches.of(file.path, start, end, file.session)
    if notice.detail.path:
        touches += record.touches.of(notice.detail.path, start, end)
    wanted = ("unlink", "rename") if notice.what is What.DELETED else (*DESTRUCTIVE, "write")
    actors = [(attribution.toucher(record, each), each) for each in touches[-64:] if each.action in wanted]
    # The agent opens its transcript for every append, so any other writer is the likelier one.
    actors.sort(key=lambda pair: (standing(pair[0], file.agent) is not Standing.AGENT, pair[1].action != "write"))
    if not actors or (actors[-1][1].action == "write" and not _may_rewrite(actors[-1][0], file)):
        return None, ()
    return actors[-1][0], (actors[-1][1].entry,)


def _may_rewrite(actor: Actor, file: File) -> bool:
    """An agent's own opens prove nothing: the cut may have come through a hard link, which audit does not see."""
    return standing(actor, file.agent) in (Standing.AGENTS_SHELL, Standing.OTHER)


def _agents_running(round: Round, file: File, notice: Notice) -> list[tuple[str, ...]]:
    record, start, end = round.record, notice.time - _WITNESS_TIME, notice.time + _WITNESS_TIME
    actors = [actor for _, seen in record.bystanders(start, end) for actor in seen.actors]
    for launch in record.claims.launches_during(max(notice.detail.since, start - 8 * SECOND), end, of_agents=True):
        actors.append(record.lineage.actor(launch.pid, launch.time))
    return [actor.process.argv for actor in actors if standing(actor, file.agent) is Standing.AGENT]


def _grown(round: Round, file: File, notice: Notice) -> int:
    """Copying a session and back-dating the copy does not make it old."""
    leaf = file.history.location.name.rpartition("/")[2]
    others = round.record.files_of(file.history.location.agent, file.session) if file.session else []
    return max(
        [notice.detail.grown, *(each.grown for each in others if each.id < file.id and each.path.endswith(leaf))]
    )


def _lines(round: Round, file: File, generation: int | None) -> Lines:
    return lambda: round.record.lines(file, generation) if generation else iter(())


def _parsed(lines: Lines) -> Iterator[bytes]:
    return (line for line in lines() if not isinstance(line, framing.Unparsed) and line.strip())


def _first(lines: Lines) -> bytes | None:
    return next(_parsed(lines), None)
