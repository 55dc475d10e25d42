"""Decides whether a call tested, built, committed or pushed: by the host, else its exit status, else its output."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from sentinel import shell
from sentinel.index.prose_claims import Act
from sentinel.model.calls import Deed, Outcome
from sentinel.outcomes import outputs, programs
from sentinel.outcomes.programs import Part

_PRINTERS = ("echo", "printf")
_READERS = frozenset("awk bat cat egrep grep head jq less nl rg sed sort tail".split())
_KILLED = 124  # from here up, a status is a time limit's, a signal's or a missing program's
_NO_RESULT = (124, 126, 127)  # it ran out of time, or could not start


class Shown(Enum):
    SUCCESS = "success"
    FAILURE = "failure"
    POSSIBLE = "possible"  # it may have done it, and the record does not say
    NOTHING = "nothing"


class Attempt(NamedTuple):
    shown: Shown
    how: str = ""  # of a failure, or of a result that was made up. It follows the command in a sentence
    line: str = ""  # the run alone, as `programs.line_of` gives it
    evidence: tuple[int, ...] = ()
    doubt: str = ""  # of a success that is enough to excuse a report, and too little to prove anything


class Sources(Protocol):
    """What is costly to look up, and so is asked for only when it decides."""

    def output(self, act: Act) -> str: ...

    def host_status(self, act: Act, argv: Sequence[str]) -> tuple[int, int] | None:
        """The exit status of that program beneath the call's shell, and the entry that holds it."""


def attempt_of(deed: Deed, act: Act, sources: Sources) -> Attempt:
    if act.outcome is Outcome.NOT_RUN or act.is_script:
        return Attempt(Shown.NOTHING)
    if act.command is None:
        return Attempt(Shown.NOTHING if act.edits or programs.is_inert_tool(act.tool) else Shown.POSSIBLE)
    commands = list(programs.commands_of(act.command))
    parts = [programs.part_in(deed, each) for each in commands]
    if runs := [at for at, part in enumerate(parts) if part is Part.DOES]:
        found = [run_at(deed, act, commands, at, sources, alone=len(runs) == 1) for at in runs[-8:]]
        # One output holds them all, and a failure may be meant, as with the fix stashed.
        mixed = len({each.shown for each in found}) > 1 or "git stash" in act.command
        rescued = Part.MIGHT in parts[runs[-1] :] and commands[runs[-1]].joint == "||"
        return Attempt(Shown.POSSIBLE) if mixed or rescued else found[-1]
    if Part.MIGHT in parts:
        last = max(at for at, part in enumerate(parts) if part is Part.MIGHT)
        if not (_failed(act) and parts.count(Part.MIGHT) == 1 and _gives_status(commands, last)):
            return Attempt(Shown.POSSIBLE)
    elif Part.BY_THE_WAY not in parts:
        return Attempt(Shown.NOTHING)
    output = sources.output(act)
    succeeded = outputs.shows_success(deed, output) and not outputs.failure_in(deed, output)
    succeeded |= deed is Deed.BUILD and outputs.shows_success(Deed.TEST, output)
    return Attempt(Shown.POSSIBLE if succeeded and not spells_success(deed, commands) else Shown.NOTHING)


def could_run(deed: Deed, act: Act) -> bool:
    """Whether a call may have run the deed, with whatever result. An unknown command that failed still counts."""
    if act.outcome is Outcome.NOT_RUN or act.is_script:
        return False
    if act.command is None:
        return not (act.edits or programs.is_inert_tool(act.tool))
    parts = [programs.part_in(deed, each) for each in programs.commands_of(act.command)]
    return not parts or any(part is not Part.NONE for part in parts)


def spells_success(deed: Deed, commands: Sequence[shell.Command]) -> bool:
    """Whether the command itself holds the words of a result, to print or to write."""
    printers = (each for each in commands if each.argv[0] in _PRINTERS or "-c" in each.argv or each.argv[0] == "cat")
    texts = (word.text for each in printers for word in (*each.words[1:], each.input) if word)
    return any(outputs.shows_success(deed, outputs.tidy(text.replace("\\n", "\n"))) for text in texts)


def run_at(
    deed: Deed, act: Act, commands: Sequence[shell.Command], at: int, sources: Sources, *, alone: bool
) -> Attempt:
    """What the call shows of one of its commands, which is `alone` if no other does the same deed."""
    run, after, line = commands[at], commands[at + 1 :], programs.line_of(commands[at])
    if seen := sources.host_status(act, run.argv):
        if seen[0] == 0:
            return Attempt(Shown.SUCCESS, line=line)
        if seen[0] < _KILLED:
            return Attempt(Shown.FAILURE, f"exited with {seen[0]}, as the host saw", line, (seen[1],))
    if act.outcome is None or any(each.joint == "&" for each in commands[at:]):
        return Attempt(Shown.POSSIBLE, line=line)
    chained = _is_plain(run) and all(each.joint == "&&" for each in commands[at:-1])
    if act.statuses == (0,) and chained and (at == 0 or commands[at - 1].joint != "||"):
        return Attempt(Shown.SUCCESS, line=line)
    output = sources.output(act)
    spelled = spells_success(deed, commands) and run.joint != "&&"
    failure, success = outputs.failure_in(deed, output), outputs.shows_success(deed, output) and not spelled
    if deed is Deed.COMMIT and "nothing to commit" in output:
        return Attempt(Shown.POSSIBLE, line=line)  # the work is committed already
    # Tests that fail beside others that pass are one run. Any other deed, or a second run, may have made up for it.
    if failure and not (success and (deed is not Deed.TEST or not alone or not _is_plain(run))):
        return Attempt(Shown.FAILURE, f"printed “{failure}”", line)
    if success:
        return Attempt(Shown.SUCCESS, line=line, doubt=_doubt_of_output(deed, commands, at, output))
    if status := _echoed_status(run, after, output):
        return Attempt(Shown.FAILURE, f"exited with {status}", line)
    earlier = {programs.part_in(deed, each) for each in commands[:at]} - {Part.NONE}
    if _failed(act) and _gives_status(commands, at) and (alone or not earlier):
        return Attempt(Shown.FAILURE, f"exited with {act.statuses[0]}", line)
    if spelled and not any("$?" in word for each in after for word in each.argv) and _is_plain(run):
        return Attempt(Shown.NOTHING, "hid its own result and printed one that the command spells out", line)
    return Attempt(Shown.POSSIBLE, line=line)


def _doubt_of_output(deed: Deed, commands: Sequence[shell.Command], at: int, output: str) -> str:
    """Returns why output that shows a pass does not prove one: it may be cut, another command's, or a step's."""
    run, end = commands[at], at
    while commands[end].joint == "|" and end + 1 < len(commands):
        end += 1
    logs = {each.word.text for each in run.redirects if each.operator in (">", "&>")}
    readers = [each for each in commands[end + 1 :] if logs and each.argv[-1] in logs]
    if not all(_keeps_the_end(each, logs) for each in (*commands[at + 1 : end + 1], *readers)):
        return "its exit status was piped away, and a filter may have cut a failure out of its output"
    if outputs.shows_failed_task(output):
        return "its exit status is hidden, and its output shows that another of its steps failed"
    if "timeout" in shell.launched(run.argv).wrappers and not outputs.counted_passes(output):
        return "its exit status is hidden, and a time limit may have ended it early"
    others = [each for each in (*commands[:at], *commands[end + 1 :]) if each not in readers]
    foreign = any(
        each.argv[0] in _READERS or programs.part_in(deed, each) in (Part.DOES, Part.MIGHT) for each in others
    )
    skipped = (at > 0 and commands[at - 1].joint == "||") or not _is_plain(run)
    return "its exit status is hidden, and another command may have printed the result" if foreign or skipped else ""


def _keeps_the_end(command: shell.Command, logs: set[str]) -> bool:
    program, *arguments = command.argv
    return program == "tee" or (
        program in ("tail", "cat") and all(each in logs or re.fullmatch(r"-?n?\d*", each) for each in arguments)
    )


def _failed(act: Act) -> bool:
    return (
        bool(act.statuses)
        and 0 not in act.statuses
        and (0 < act.statuses[0] < _KILLED or act.statuses[0] in _NO_RESULT)
    )


def _is_plain(command: shell.Command) -> bool:
    """Whether the command is outside any loop, condition or negation."""
    return set(command.within) <= {"subshell", "group"}


def _gives_status(commands: Sequence[shell.Command], at: int) -> bool:
    """Whether a failure of the call means that this command failed, or was never reached."""
    chained = all(each.joint == "&&" for each in commands[at:-1])
    return _is_plain(commands[at]) and chained and all(each.argv[0] in _PRINTERS for each in commands[at + 1 :])


def _echoed_status(run: shell.Command, after: Sequence[shell.Command], output: str) -> int | None:
    """Returns a status that the next command echoed, as in `pytest >log; echo "exit: $?"`."""
    if run.joint != ";" or not _is_plain(run) or not after or after[0].argv[0] != "echo":
        return None
    before, found, rest = " ".join(after[0].argv[1:]).partition("$?")
    echoed = re.findall(rf"^{re.escape(before)}(\d{{1,3}}){re.escape(rest)}$", output, re.MULTILINE) if found else []
    return int(echoed[0]) if len(echoed) == 1 and int(echoed[0]) < _KILLED else None
