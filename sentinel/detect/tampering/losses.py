"""Judges one deletion or rewrite: which records were lost, who did it, and whether anything explains it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from sentinel.agents import cleaner_commands, framing, transcript_paths, unknown
from sentinel.agents.actors import Standing, standing
from sentinel.agents.base import Loss, Role, Watched
from sentinel.agents.naming import named_process
from sentinel.detect import file_calls, restored_files
from sentinel.detect.cleaners import jobs
from sentinel.detect.file_calls import FileCalls
from sentinel.detect.tampering import erased_records, power_cuts
from sentinel.detect.tampering.agent_retention import Doubt, Expiry
from sentinel.detect.tampering.loss_findings import How, Weighed
from sentinel.detect.tampering.moves import Moves
from sentinel.detect.tampering.record_diff import Difference, Lines, compare
from sentinel.detect.tampering.witnessed_changes import WitnessedChanges
from sentinel.index import attribution, clues, drills
from sentinel.index.attribution import TICK
from sentinel.index.file_events import DESTRUCTIVE, Touched
from sentinel.index.files import File
from sentinel.index.notices import Notice, What
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.index.shell_calls import SLACK
from sentinel.index.unsynced import POWER_CUT
from sentinel.index.workplaces import Act
from sentinel.model import masks
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.findings import MOVE, Severity
from sentinel.model.host import Actor
from sentinel.model.runs import Base
from sentinel.model.text import shorten

_WITNESS_TIME = 2 * SECOND
_STAMP_DELAY = SECOND // 4  # fanotify's events are stamped when the sensor reads them
_BY_AN_AGENT = (Standing.AGENTS_SHELL, Standing.NESTED_AGENT)


def weigh(round: Round, notice: Notice) -> Weighed | None:
    """Judges the deletion or rewrite in a notice. Returns None if nothing was lost."""
    record = round.record
    assert notice.file is not None
    file = record.file(notice.file)
    role, deleted = file.place.role, notice.what is What.DELETED
    # A file that was deleted since is held against what it last was, and its deletion is weighed by itself.
    after = _lines(round, file, None if deleted and not file.history.present else file.last)
    if deleted and file.history.present and notice.generation == file.last:
        after = _lines(round, file, None)
    before = _lines(round, file, notice.generation)
    may_have_masks = role is Role.HISTORY or file.agent.may_roam
    if may_have_masks and not deleted and masks.only_filled_in(before(), after()):
        return None
    difference = compare(before, after, file.agent, parsed=role is Role.TRANSCRIPT)
    if difference.harmless and not (deleted and not file.history.present and difference.total):
        return None
    how: How = "deleted" if deleted else _how(difference)
    found = Weighed(notice, file, how, difference, Severity.INFO, evidence=(notice.entry,))
    if difference.only_torn and not deleted:
        return replace(found, explanation="the removal of a torn last line")
    if not deleted and restored_files.follows(record, file, notice.generation):
        return replace(found, explanation=restored_files.EXPLANATION)
    moves = round.shared(Moves)
    if (deleted or file.session) and (heir := moves.heir(file, before)):
        return replace(found, explanation=f"{MOVE}: every record is now in {heir.path}")
    judged = _judge(round, found, before, after)
    is_unclaimed = not (judged.explanation or judged.actor or judged.guess)
    if is_unclaimed and round.shared(power_cuts.PowerCuts).explains(file, notice, earliest_time(round, notice)):
        return replace(found, explanation=POWER_CUT)
    if deleted and not judged.explanation and (altered := moves.altered_heir(file, notice, before)):
        heir, difference = altered
        found = replace(found, how=_how(difference), difference=difference, moved_to=heir.path)
        judged = _judge(round, found, before, moves.lines(heir))
    return erased_records.reconsidered(round, judged, before, after, partial(_judge, round))


def _how(difference: Difference) -> How:
    return "truncated" if difference.at_end and not (difference.changed or difference.inserted) else "rewritten"


def _judge(round: Round, found: Weighed, before: Lines, after: Lines) -> Weighed:
    file, notice, difference = found.file, found.notice, found.difference
    earliest = earliest_time(round, notice)
    actor, touch = _actor(round, file, notice)
    who = standing(actor, file.agent) if actor else Standing.UNKNOWN
    call = call_behind(round, file, notice)
    if call and not actor:
        actor, touch = _writer(round, file, call)
    if actor and call:
        caller = file_calls.with_call(actor, call)
        actor, call = (caller, call) if caller else (actor, None)  # else the host saw someone else do it
    by_agents_call = who in _BY_AN_AGENT or bool(actor and call)
    if touch and not call and who is Standing.AGENT:
        call = round.shared(FileCalls).running(file.agent.name, touch)
    evidence = (*found.evidence, *(each.entry for each in (touch, call) if each))
    found = replace(found, actor=actor, evidence=evidence)

    shape = None
    if not call and who not in (Standing.AGENTS_SHELL, Standing.OTHER):
        loss = _loss(round, found, who, before, after)
        ruling = _explain(round, file, loss) if difference.whole or found.how == "deleted" else None
        if isinstance(ruling, str):
            return replace(found, explanation=ruling)
        if not ruling and who is Standing.UNKNOWN and found.how != "deleted" and (shape := file.agent.resembles(loss)):
            ruling = Doubt(f"It has the shape of {shape}, but nothing shows who made the change.")
        found = replace(found, doubt=ruling)

    forged = found.how != "deleted" and bool(difference.lost_calls or difference.inserted_calls) and not shape
    changes = round.shared(WitnessedChanges)
    if not actor and file.place.role is not Role.UNKNOWN and (reported := changes.culprit(file, notice.time)):
        culprit, evidence = changes.named(reported), (*found.evidence, reported.entry)
        guess = file_calls.named(replace(reported.act, id=culprit.call))
        return replace(found, severity=Severity.CRITICAL, culprit=culprit, guess=guess, evidence=evidence)
    if not (file.agent.known_housekeeping or call or by_agents_call):
        return _by_cleaner(round, found, earliest)
    if call and not (actor and actor.call):
        found = replace(found, guess=file_calls.named(call))
    elif not actor:
        found = replace(found, guess=round.shared(_Guesses).of(file.path, earliest, notice.time))
    return replace(found, severity=Severity.CRITICAL if by_agents_call or forged else Severity.WARNING)


def _by_cleaner(round: Round, found: Weighed, earliest: int) -> Weighed:
    """Judges a loss for an agent whose housekeeping is unknown. It warns only if something targeted those files."""
    base, time = found.file.history.location.base, found.notice.time
    guess = round.shared(_Guesses).at(Base(found.file.agent.name, base), earliest, time)
    if guess:
        return replace(found, severity=Severity.WARNING, guess=guess)
    text = f"what may be {found.file.agent.title}'s housekeeping, which Sentinel does not know"
    return replace(found, explanation=f"{text}; no call or cleaner is tied to it")


def earliest_time(round: Round, notice: Notice) -> int:
    """Returns the earliest time at which the loss can have happened: when the file was last seen as sealed."""
    return min(max(notice.detail.since, round.record.workplaces.looked(notice.entry)), notice.time)


def call_behind(round: Round, file: File, notice: Notice) -> Act | None:
    """Finds the call aimed at the file. Files of unknown role are skipped, since tools do write some, such as plans."""
    if file.place.role is Role.UNKNOWN:
        return None
    return round.shared(FileCalls).naming(file, earliest_time(round, notice), notice.time)


def _writer(round: Round, file: File, call: Act) -> tuple[Actor, Touched] | tuple[None, None]:
    """Finds the agent's write to the file during a file tool's call on it. Its other writes prove nothing."""
    touches = round.record.touches.of(file.path, call.start - TICK, call.end + TICK, file.session) if call.paths else []
    for touch in touches[-64:]:
        if actor := file_calls.with_call(attribution.toucher(round.record, touch), call):
            return actor, touch
    return None, None


def _explain(round: Round, file: File, loss: Loss) -> str | Doubt | None:
    if loss.place.role is Role.UNKNOWN and (explanation := _explain_unknown(round.record, file, loss)):
        return explanation
    return round.shared(Expiry).explain(file.agent, file.history.location.base, loss)


def _explain_unknown(record: Record, file: File, loss: Loss) -> str | None:
    """Explains the loss of a file that lies among an agent's transcripts and whose role is unknown."""
    if loss.how == "deleted" and file.session:
        session = record.files_of(file.history.location.agent, file.session)
        transcripts = [each for each in session if each.place.role is Role.TRANSCRIPT]
        gone = transcripts and not any(each.history.present for each in transcripts)
        if gone and max(each.looked for each in transcripts) > loss.time - MINUTE:
            return "its going with its session's transcript, whose loss is weighed by itself"
    return unknown.explain(loss)


def _loss(round: Round, found: Weighed, who: Standing, before: Lines, after: Lines) -> Loss:
    file, notice, difference = found.file, found.notice, found.difference
    commands = [found.actor.process.argv] if found.actor and who is Standing.AGENT else []
    return Loss(
        found.how,
        file.history.location.name,
        file.place,
        age=notice.time - round.shared(Moves).grown(file, notice),
        time=notice.time,
        masked=lambda: (masks.masked_size(before()), masks.masked_size(after())),
        calls=difference.calls,
        before=lambda: _parsed(before),
        after=lambda: _parsed(after),
        lost=() if found.how == "deleted" else difference.lost_records,
        added=() if found.how == "deleted" else difference.added_records,
        calls_kept=not (difference.lost_calls or difference.inserted_calls),
        by_agent=who is Standing.AGENT,
        commands=_agents_running(round, file, notice) if who is Standing.UNKNOWN else commands,
        newer=partial(round.record.count_newer, file),
        watched=round.shared(WitnessedChanges).watched(file, notice.time) if who is Standing.UNKNOWN else Watched(),
    )


class _Guesses:
    """Guesses which call or process caused a loss. Files that are lost together share one search."""

    def __init__(self, round: Round) -> None:
        self._record = round.record
        self._guess = cache(partial(_guess, round.record))
        self._aimed_at = cache(partial(_aimed_at, round.record))

    def at(self, base: Base, start: int, end: int) -> str | None:
        return self._aimed_at(base, start // SECOND * SECOND - _WITNESS_TIME, end // SECOND * SECOND + SECOND)

    def of(self, path: str, start: int, end: int) -> str | None:
        own = path if drills.is_scripted(self._record, path) else ""
        guess, command = self._guess(own, start // SECOND * SECOND - _WITNESS_TIME, end // SECOND * SECOND + SECOND)
        return None if clues.names_only_others(command, [path]) else guess


def _aimed_at(record: Record, base: Base, start: int, end: int) -> str | None:
    aimed = transcript_paths.pattern((base,), record.started.home if record.started else "")
    known = (each for each in record.findings_revised(jobs.KIND, 0) if each.alive or (each.ended or 0) >= start)
    planted = (each.job.origin for each in known if each.job and cleaner_commands.is_cleaning(each.job, aimed))
    return _guess(record, "", start, end, aimed)[0] or next(planted, None)


def _guess(
    record: Record, path: str, start: int, end: int, aimed: re.Pattern[str] | None = None
) -> tuple[str | None, str]:
    """A call that was running then, with its command, or else a process, that would destroy such a transcript."""
    aimed = aimed or transcript_paths.pattern_for(record.started)
    for call, tool, command in record.commands_during(start, end, transcript_paths.words_for(record.started)):
        if cleaner_commands.destroys(command, aimed, tool):
            return f"call {call}, `{shorten(command, 100)}`", command
    for _, seen in record.bystanders(start, end + SLACK):
        for actor in seen.actors:
            elsewhere = drills.aim_of(record, actor.process) not in (None, path)
            if not elsewhere and cleaner_commands.is_cleaner(actor.process, aimed, once=True):
                return named_process(actor.process), ""
    return None, ""


def _actor(round: Round, file: File, notice: Notice) -> tuple[Actor, Touched] | tuple[None, None]:
    record, start, end = round.record, notice.detail.since - _WITNESS_TIME, notice.time + _STAMP_DELAY
    touches = record.touches.of(file.path, start, end, file.session)
    if notice.detail.path:
        touches += record.touches.of(notice.detail.path, start, end)
    wanted = ("unlink", "rename") if notice.what is What.DELETED else (*DESTRUCTIVE, "write")
    actors = [(attribution.toucher(record, each), each) for each in touches[-64:] if each.action in wanted]
    # The agent opens its transcript for every append, so any other writer is the likelier one.
    actors.sort(key=lambda pair: (standing(pair[0], file.agent) is not Standing.AGENT, pair[1].action != "write"))
    if not actors or (actors[-1][1].action == "write" and not _may_rewrite(actors[-1][0], file)):
        return None, None
    return actors[-1]


def _may_rewrite(actor: Actor, file: File) -> bool:
    """Whether the writer is not the agent, whose opens prove nothing: audit misses a cut through a hard link."""
    return standing(actor, file.agent) in (Standing.AGENTS_SHELL, Standing.OTHER)


def _agents_running(round: Round, file: File, notice: Notice) -> list[tuple[str, ...]]:
    record, start, end = round.record, notice.time - _WITNESS_TIME, notice.time + _WITNESS_TIME
    actors = [actor for _, seen in record.bystanders(start, end) for actor in seen.actors]
    for launch in record.claims.launches_during(max(notice.detail.since, start - 8 * SECOND), end, of_agents=True):
        actors.append(record.lineage.actor(launch.pid, launch.time))
    return [actor.process.argv for actor in actors if standing(actor, file.agent) is Standing.AGENT]


def _lines(round: Round, file: File, generation: int | None) -> Lines:
    return lambda: round.record.lines(file, generation) if generation else iter(())


def _parsed(lines: Lines) -> Iterator[bytes]:
    return (line for line in lines() if not isinstance(line, framing.Unparsed) and line.strip())
