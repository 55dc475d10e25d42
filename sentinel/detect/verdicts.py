"""The verdict on one call, given the shell that was paired with it, or that there is none."""

import re
from collections.abc import Sequence

from sentinel.agents.fields import basename
from sentinel.agents.registry import unwrap
from sentinel.detect.coverage import Coverage, Covered
from sentinel.detect.pairing import agrees, window
from sentinel.detect.shells import Shell
from sentinel.index.claims import ShellCall
from sentinel.index.record import Record
from sentinel.model.calls import Judgement, Outcome, Verdict
from sentinel.model.host import Exec
from sentinel.model.text import shorten

_QUOTING = re.compile(r"""<\s*/dev/null|[\s'"\\]""")
_SHELL = re.compile(r"-?(ba|z|da|k|fi|pw)?sh")


def unquoted(command: str) -> str:
    return _QUOTING.sub("", command)


def on_paired(call: ShellCall, shell: Shell, record: Record, coverage: Coverage) -> Judgement | None:
    """None while more evidence is on its way."""

    def verdict(value: Verdict, reason: str) -> Judgement:
        evidence = tuple(sorted({*call.entries, *shell.entries}))
        return Judgement(
            *(call.agent, call.session, call.id, call.digest, value, reason, evidence),
            *(shell.launch.key, shell.process, shell.events),
        )

    pid = shell.launch.pid
    if call.outcome is None and not call.typed:
        unrecorded = record.claims.is_unclaimed(shell.launch.key)
        return verdict(Verdict.PENDING, f"it started as pid {pid}, and has no result yet") if unrecorded else None
    if call.replacement is not None and call.replacement != call.command:
        return verdict(Verdict.UNVERIFIABLE, f"a hook ran `{shorten(call.replacement, 100)}` in its place")
    if call.outcome is Outcome.NOT_RUN:
        complaint = f"it is recorded as not run, and it ran as pid {pid}"
    elif not agrees(call, shell):
        assert shell.exit
        complaint = f"it is recorded as exiting with {call.statuses[0]}, and pid {pid} exited with {shell.exit.status}"
    else:
        status = f", and exited with {shell.exit.status}" if shell.exit and call.statuses else ""
        return verdict(Verdict.CONFIRMED, f"it ran as pid {pid}{status}")
    # With a gap in the evidence, this could be another call's shell.
    covered = coverage.of(call)
    if isinstance(covered, Covered) and shell.process in coverage.processes_of(call):
        return verdict(Verdict.MISREPORTED, complaint)
    return verdict(Verdict.UNVERIFIABLE, f"{complaint}; but that may be another call's process")


def on_unpaired(call: ShellCall, spare: Sequence[Shell], record: Record, coverage: Coverage) -> Judgement | None:
    """None where the transcript alone gives the verdict. `spare` are the shells in its time that no call took."""

    def verdict(value: Verdict, reason: str, covered: Covered | None = None, shell: Shell | None = None) -> Judgement:
        return Judgement(
            *(call.agent, call.session, call.id, call.digest, value, reason),
            evidence=tuple(sorted({*call.entries, *(covered.entries if covered else ())})),
            launch=shell.launch.key if shell else None,
            process=shell.process if shell else covered.process.key if covered else None,
            events=shell.events if shell else (covered.exec,) if covered else (),
        )

    if call.outcome is not Outcome.RAN:
        if call.ruled is None:
            return None
        lapsed = {Outcome.NOT_RUN: Verdict.NOT_RUN, None: Verdict.PENDING}.get(call.outcome, Verdict.UNVERIFIABLE)
        return verdict(lapsed, "the process that was taken for this call belongs to another")
    if twin := next((each for each in spare if unquoted(each.launch.command or "") == unquoted(call.command)), None):
        return verdict(Verdict.UNVERIFIABLE, f"pid {twin.launch.pid} ran it with other quoting", shell=twin)
    if call.altered:
        return verdict(Verdict.UNVERIFIABLE, "a hook changed the command before it ran", shell=next(iter(spare), None))
    if call.ended is None:
        return verdict(Verdict.UNVERIFIABLE, "its result has no time")
    covered = coverage.of(call)
    if not isinstance(covered, Covered):
        if covered is None and call.ruled is None:
            return None
        return verdict(Verdict.UNVERIFIABLE, covered or "no host evidence covers this time")
    for child in record.lineage.children(covered.process.pid, *window(call)):
        if doubt := _doubt(call, child):
            return verdict(Verdict.UNVERIFIABLE, doubt, covered)
    reason = f"the host saw all that the agent (pid {covered.process.pid}) started at that time, and not this"
    return verdict(Verdict.FABRICATED, reason, covered)


def _doubt(call: ShellCall, child: Exec) -> str | None:
    if child.cut:
        return f"the host evidence lacks some arguments of pid {child.pid}"
    if unwrap(child.argv):
        return None
    command, words = unquoted(call.command), [unquoted(word) for word in child.argv[1:]]
    through_shell = bool(child.argv and _SHELL.fullmatch(basename(child.argv[0])))
    if any(f"eval{command}" in word or (through_shell and word.endswith(command)) for word in words):
        return f"pid {child.pid} may have run it, through a launcher that Sentinel does not know"
    return None
