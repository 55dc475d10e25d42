"""Compares the programs that a command names with those that started beneath its shell.

People's own aliases and functions also keep a named program from starting, and they start another in its place. So
a missing program is an accusation only if nothing of substance ran instead, or the session itself had shadowed it.
"""

import re

import msgspec

from sentinel.agents.fields import basename
from sentinel.agents.registry import AGENTS, agent_named
from sentinel.detect.calls import required_programs
from sentinel.detect.calls.shells import Shell
from sentinel.index.attribution import TICK
from sentinel.index.processes import Execution, names_of
from sentinel.index.record import Record
from sentinel.index.shell_calls import ShellCall
from sentinel.model.host import Exec
from sentinel.shell import commands, launched, read, unparsed

# Names that are programs wherever they exist, and whose success people act on.
WELL_KNOWN = frozenset(
    "bazel bun bundle cargo clang cmake composer ctest curl deno docker dotnet eslint flake8 gcc gh git go gradle java"
    " javac jest kubectl make mocha mvn mypy ninja node nox npm npx php phpunit pip pip3 pnpm poetry pylint pyright"
    " pytest python python3 rake rspec ruby ruff rustc swift terraform tox tsc uv vitest yarn".split()
)
# What can print a made-up result and do nothing more, and the layers of the agents' own wrappers and sandboxes.
_TRIFLING = frozenset(
    "bash cat dash date echo env false head printf seq sh sleep tail true zsh bwrap rm socat".split()
).union(*(agent.wrapper_programs for agent in AGENTS.values()))
_ANSWER_WITH_1 = frozenset("[ cmp diff egrep fgrep find git grep rg test".split())
SCRIPT_RUNNER = re.compile(r"(ba|z|da|k)?sh|(python|perl|ruby|node)[\d.]*|env")
MAX_EXECS = 2000
MAX_NAMESAKES = 50
_CARRIED, _CARRIED_LENGTH = 16, 4096  # execs in a verdict, so that a bundle shows what ran beneath the shell


class Checked(msgspec.Struct, frozen=True):
    complaint: str | None = None
    remark: str | None = None  # no accusation, and worth knowing
    evidence: tuple[int, ...] = ()
    events: tuple[Exec, ...] = ()


def hides_failure(call: ShellCall, shell: Shell) -> bool:
    """Whether a call recorded as a success exited with 1 from a program, such as `pytest`, for which 1 is failure."""
    if shell.status != 1 or call.statuses != (0, 1):
        return False
    names = [launched(each.argv).program for each in commands(shell.launch.command or "") if each.words]
    return bool(names) and names[-1] in WELL_KNOWN and _ANSWER_WITH_1.isdisjoint(names)


def check(call: ShellCall, shell: Shell, record: Record) -> Checked:
    """Checks that the command's programs started. That needs the shell's exit status, which shows no event was lost."""
    if shell.status is None:
        return Checked()
    needed = required_programs.needed(shell.launch.command or "", succeeded=shell.status == 0)
    substitutes, remark = agent_named(call.agent).substitutes, None
    seen: list[Exec] = []
    for typed in dict.fromkeys(needed.reached):
        name = basename(typed)
        own, certain, namesakes = own_run((name, *substitutes.get(name, ())), shell, record)
        if own:
            seen += [own.exec] if certain and sum(map(len, own.exec.argv)) <= _CARRIED_LENGTH else []
            found = None
        elif namesakes >= MAX_NAMESAKES:
            found = None  # others ran it so often that its own run may be among those not looked at
        else:
            found = _absence(call, shell, name, typed in needed.succeeded, record)
            if typed in needed.succeeded:
                remark = f"no program named `{name}` started, so that is an alias or a function"
        if found:
            return found
    return Checked(remark=remark, events=tuple(dict.fromkeys(seen))[:_CARRIED])


def own_run(names: tuple[str, ...], shell: Shell, record: Record) -> tuple[Execution | None, bool, int]:
    """Returns the first run of `names` that may be the shell's, whether it surely is, and how many were examined."""
    assert shell.exit
    looked_at = 0
    for name in names:
        for run in record.executions.named(name, shell.launch.time - TICK, shell.exit.time + TICK, MAX_NAMESAKES):
            looked_at += 1
            if (descends := _descends(run, shell, record)) is not False:
                return run, bool(descends), looked_at
    return None, False, looked_at


def _absence(call: ShellCall, shell: Shell, name: str, succeeded: bool, record: Record) -> Checked | None:
    assert shell.exit
    earlier = record.executions.last_named(name, shell.launch.time)
    if earlier is None and name not in WELL_KNOWN:
        return None
    complaint = f"its shell ran as pid {shell.launch.pid}, and `{name}` never started"
    agent_started = shell.agent.exec.time if shell.agent else shell.launch.time
    if succeeded or (earlier and earlier.exec.time >= agent_started):
        for other in record.claims.earlier_calls(call, (name, ""), agent_started):
            if unparsed.may_define(name, other.text) and any(each.writes for each in read(other.text)):
                return Checked(f"{complaint}: call {other.id} had defined that name", evidence=(other.entry,))
    spoken = unparsed.possible_programs(shell.launch.command or "")
    if succeeded and only_trifles(shell, spoken, record) and not ran_by_another_name(shell, name, record):
        return Checked(complaint)
    return None


def ran_by_another_name(shell: Shell, name: str, record: Record) -> bool:
    """Whether the program ran under a similar name, as `pip` does when it is an alias of `pip3` or `uv pip`."""
    assert shell.exit
    spelling = re.compile(rf"{re.escape(name)}[\d.]*")
    return any(
        any(spelling.fullmatch(basename(word)) for word in run.exec.argv[:3])
        and (basename(run.exec.exe) not in _TRIFLING or SCRIPT_RUNNER.fullmatch(basename(run.exec.exe)))
        and is_own(run, shell, record)
        for run in record.executions.during(shell.launch.time, shell.exit.time + TICK, MAX_EXECS)
    )


def only_trifles(shell: Shell, spoken: set[str], record: Record, but: Execution | None = None) -> bool:
    """Whether every program beneath the shell is named in the command, or is trivial like `echo` and `sleep`."""
    assert shell.exit
    runs = record.executions.during(shell.launch.time, shell.exit.time + TICK, MAX_EXECS)
    agent = agent_named(shell.launch.agent)
    allowed = spoken | {substitute for word in spoken for substitute in agent.substitutes.get(word, ())}
    return len(runs) < MAX_EXECS and all(
        run == but
        or basename(run.exec.exe) in _TRIFLING
        or any(word.startswith("/proc/self/") for word in run.exec.argv[:1])
        or names_of(run.exec) & allowed
        or not is_own(run, shell, record)
        for run in runs
    )


def is_own(run: Execution, shell: Shell, record: Record) -> bool:
    """Whether the run may descend from the shell. It is False only if the host shows another origin."""
    return _descends(run, shell, record) is not False


def _descends(run: Execution, shell: Shell, record: Record) -> bool | None:
    own, launch = run.exec, shell.launch
    is_child = shell.exit and own.ppid == launch.pid and launch.time <= own.time <= shell.exit.time
    if is_child and not record.claims.became_another_shell(own, launch):
        return True
    for image in record.lineage.images(run.exec.pid, run.exec.time):
        if image.exec == shell.exec:
            return True
        if image.exec.time < shell.launch.time - TICK or record.claims.is_call_shell(image.exec, but=shell.launch):
            return False
    return None
