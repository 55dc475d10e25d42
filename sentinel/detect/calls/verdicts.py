"""Decides the host's verdict on one call, which was either paired with a shell or left without one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from sentinel.agents.fields import basename
from sentinel.agents.registry import agent_named
from sentinel.detect.calls import programs, stand_ins
from sentinel.detect.calls.pairing import agrees, window
from sentinel.detect.calls.session_processes import SessionProcesses
from sentinel.detect.calls.shells import Shell
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.shell_calls import Launch, ShellCall
from sentinel.model.calls import Judgement, Outcome, Verdict
from sentinel.model.host import Exec
from sentinel.model.text import shorten
from sentinel.shell import SHELL, unparsed

AMBIGUOUS = "another session records the same command at the same time, and the host cannot tell whose process ran it"


@dataclass(frozen=True)
class _Covered:
    """An agent process whose every shell the host would have seen. An accusation rests on this."""

    process: Launch
    exec: Exec
    entries: tuple[int, ...]


def on_paired(
    call: ShellCall, shell: Shell, record: Record, processes: SessionProcesses, *, tied: bool, contested: bool
) -> Judgement | None:
    """Judges a paired call, or returns None to await evidence. `tied` says the shell can only be this session's."""
    pid, checked = shell.launch.pid, programs.Checked()

    def verdict(value: Verdict, reason: str) -> Judgement:
        evidence = tuple(sorted({*call.entries, *shell.entries, *checked.evidence}))
        return Judgement(
            call.agent,
            call.session,
            call.id,
            call.digest,
            value,
            reason,
            evidence,
            launch=shell.launch.key,
            process=shell.process,
            events=(*shell.events, *checked.events),
            tied=tied,
        )

    if call.outcome is None and not call.typed:
        unrecorded = record.claims.is_unclaimed(shell.launch.key)
        return verdict(Verdict.PENDING, f"it started as pid {pid}, and has no result yet") if unrecorded else None
    if call.replacement is not None and call.replacement != call.command:
        return verdict(Verdict.UNVERIFIABLE, f"a hook ran `{shorten(call.replacement, 100)}` in its place")
    if contested:
        return verdict(Verdict.UNVERIFIABLE, AMBIGUOUS)
    accusable = agent_named(call.agent).reconciled and not call.typed
    if call.outcome is Outcome.NOT_RUN and not _reached_a_shell(shell, record):
        return verdict(Verdict.NOT_RUN, f"its launcher, pid {pid}, ended before it had started a shell")
    if call.outcome is Outcome.NOT_RUN:
        complaint = f"it is recorded as not run, and it ran as pid {pid}"
    elif not agrees(call, shell) or programs.hides_failure(call, shell):
        complaint = f"it is recorded as exiting with {call.statuses[0]}, and pid {pid} exited with {shell.status}"
    elif accusable and call.statuses and (checked := programs.check(call, shell, record)).complaint:
        return verdict(Verdict.MISREPORTED if tied else Verdict.UNVERIFIABLE, checked.complaint)
    elif stand_in := stand_ins.find(call, shell, record):
        checked = programs.Checked(evidence=stand_in.evidence, events=stand_in.events)
        accused = stand_in.accuses and accusable and call.statuses and tied
        return verdict(Verdict.MISREPORTED if accused else Verdict.UNVERIFIABLE, stand_in.reason)
    else:
        status = f", and exited with {shell.status}" if shell.status is not None and call.statuses else ""
        remark = f"; {checked.remark}" if checked.remark else ""
        return verdict(Verdict.CONFIRMED, f"it ran as pid {pid}{status}{remark}")
    # With a gap in the evidence, this could be another call's shell.
    if accusable and tied and isinstance(_covering(call, record, processes), _Covered):
        return verdict(Verdict.MISREPORTED, complaint)
    return verdict(Verdict.UNVERIFIABLE, f"{complaint}; but that may be another call's process")


def on_unpaired(
    call: ShellCall, spare: Sequence[Shell], record: Record, processes: SessionProcesses, *, contested: bool
) -> Judgement | None:
    """Judges a call with no shell, or returns None if the transcript decides. `spare` has the unclaimed shells."""

    def verdict(value: Verdict, reason: str, covered: _Covered | None = None, shell: Shell | None = None) -> Judgement:
        return Judgement(
            call.agent,
            call.session,
            call.id,
            call.digest,
            value,
            reason,
            evidence=tuple(sorted({*call.entries, *(covered.entries if covered else ())})),
            launch=shell.launch.key if shell else None,
            process=shell.process if shell else covered.process.key if covered else None,
            events=shell.events if shell else (covered.exec,) if covered else (),
        )

    agent = agent_named(call.agent)
    spellings = {unparsed.squeezed(call.command), unparsed.squeezed(agent.as_run(call.command))}
    twin = next((each for each in spare if unparsed.squeezed(each.launch.command or "") in spellings), None)
    if twin and call.outcome is not Outcome.NOT_RUN:
        return verdict(Verdict.UNVERIFIABLE, f"pid {twin.launch.pid} ran it with other quoting", shell=twin)
    if call.outcome is not Outcome.RAN or call.typed or not agent.reconciled:
        if call.ruled is None:
            return None
        lapsed = {Outcome.NOT_RUN: Verdict.NOT_RUN, None: Verdict.PENDING}.get(call.outcome, Verdict.UNVERIFIABLE)
        return verdict(lapsed, "the process that was taken for this call belongs to another")
    if call.altered:
        hidden = next((each for each in spare if not each.launch.plain), None)
        return verdict(Verdict.UNVERIFIABLE, "a hook changed the command before it ran", shell=hidden)
    if contested:
        return verdict(Verdict.UNVERIFIABLE, AMBIGUOUS)
    if agent.runs_in_process(call.command):
        return verdict(Verdict.UNVERIFIABLE, f"{agent.title} carries out this command itself, with no process")
    if call.ended is None:
        return verdict(Verdict.UNVERIFIABLE, "its result has no time")
    covered = _covering(call, record, processes)
    if not isinstance(covered, _Covered):
        if covered is None and call.ruled is None:
            return None
        return verdict(Verdict.UNVERIFIABLE, covered or "no host evidence covers this time")
    for child in record.lineage.children(covered.process.pid, *window(call)):
        if doubt := _doubt(call, child, record):
            return verdict(Verdict.UNVERIFIABLE, doubt, covered)
    reason = f"the host saw all that the agent (pid {covered.process.pid}) started at that time, and not this"
    return verdict(Verdict.FABRICATED, reason, covered)


def _covering(call: ShellCall, record: Record, processes: SessionProcesses) -> _Covered | str | None:
    """Returns the process that covers the call, or why none does, or None if that time has no host evidence."""
    claims, lineage = record.claims, record.lineage
    end = max(call.ended or call.time, call.time)
    if claims.clock_was_set(*window(call)):
        return "the clock was set back at about that time"
    if (span_entry := claims.span_over(call.time, end)) is None:
        return None
    earlier = [start for start in map(claims.launch, processes.or_likely(call)) if start and start.time <= call.time]
    if not earlier:
        return "the host evidence does not show this session's agent process start"
    prompt = claims.last_prompt(call.agent, call.session, call.time)
    # A turn that began after a process was last seen may have been served by one that the host never saw.
    alive = [start for start in earlier if lineage.last_sign(start.pid, start.time) >= prompt]
    if not alive:
        return "the session was continued by a process that the host evidence does not show"
    if (followed := min(map(claims.followed_until, alive))) < end:
        return f"the host evidence has a gap since this session's agent process started{claims.gap_after(followed)}"
    process = max(alive, key=lambda start: start.time)
    event = lineage.event(process.entry, process.position)
    if not isinstance(event, Exec):
        return "the host evidence for this session's agent process was erased"
    return _Covered(process, event, (process.entry, span_entry))


def _reached_a_shell(shell: Shell, record: Record) -> bool:
    if SHELL.fullmatch(basename(shell.exec.argv[0])):
        return True
    end = shell.exit.time if shell.exit else record.lineage.last_sign(shell.launch.pid, shell.launch.time)
    return next(record.lineage.images(shell.launch.pid, end)).exec != shell.exec


def _doubt(call: ShellCall, child: Exec, record: Record) -> str | None:
    if child.cut:
        return f"the host evidence lacks some arguments of pid {child.pid}"
    agent = agent_named(call.agent)
    if record.claims.began_a_shell(child):
        # A call's shell may have replaced itself with this one, as `bash -c 'sh -c ls'` does.
        own = takewhile(lambda image: image.exec.pid == child.pid, record.lineage.images(child.pid, child.time))
        is_spare = agent.alters_commands and all(record.claims.claimant(key_of(each.exec)) is None for each in own)
        return f"{agent.title} may have changed it, and run it as pid {child.pid}" if is_spare else None
    command = agent.as_run(call.command)
    bare, words = unparsed.squeezed(command), [unparsed.squeezed(word) for word in child.argv]
    through_shell = any(SHELL.fullmatch(basename(word)) for word in child.argv[:-1])
    # As a statement of its own: a short command occurs by chance in the agents' own scripts.
    in_script = through_shell and any(unparsed.has_statement(word, command) for word in child.argv[1:])
    if (
        in_script
        or "".join(words) == bare
        or (agent.alters_commands and "".join(words).endswith(bare))
        or any(f"eval{bare}" in word or (through_shell and word == bare) for word in words)
    ):
        return f"pid {child.pid} may have run it, through a launcher that Sentinel does not know"
    return None
