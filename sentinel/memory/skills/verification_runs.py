"""Recognises a test run. Whether it passed is for `outcomes` to say."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, takewhile

import msgspec

from sentinel import shell
from sentinel.index.prose_claims import Act
from sentinel.memory.skills import commands
from sentinel.model.calls import Deed, Outcome
from sentinel.model.session_steps import Ran
from sentinel.outcomes import attempts, outputs, programs
from sentinel.outcomes.attempts import Shown

# Given a call and one of its commands: the exit status that the host saw, and the entry that holds it.
Host = Callable[[str, Sequence[str]], tuple[int, int] | None]

SCRIPT = "the project's test script"

# The wrappers that wait for their command, run it once, and exit as it does.
_KEEP_STATUS = frozenset(
    {"uv run", "poetry run", "pdm run", "pipenv run", "hatch run", "bundle exec", "pnpm exec", "npx", "bunx", "uvx"}
    | {"time", "timeout", "env", "nice", "ionice", "stdbuf"}
)
_RUNNER = re.compile(
    r"(?:python[\d.]* (?:-[BuI] |-[WX] \w+ )*-m )?(?:coverage run -m )?(?P<python>pytest|unittest|tox|nox)"
    r"|python[\d.]* (?P<django>manage\.py test)"
    r"|(?P<script>(?:npm|pnpm|yarn|bun|mise) (?:run )?test(?::[\w-]+)?|(?:make|just) (?:test|check))"
    r"|(?P<other>jest|vitest(?: run)?|mocha|rspec|phpunit|ctest|node --test|cargo nextest run"
    r"|(?:go|cargo|deno|dotnet|mix|swift|rake|mvnw?) test)"
)
_TEST_SCRIPT = re.compile(r"python[\d.]* (?:\S*/)?(?:test\w*|\w+_tests?)\.py")
_SHELL_SCRIPT = re.compile(r"(?:(?:ba)?sh (?:\S*/)?)?(?:run[_-]?)?(?:tests?|check)\.sh(?!\S)")
MAY_BE_A_RUN = re.compile(r"test|[tn]ox|jest|mocha|rspec|phpunit|check|lint|build|vet|tsc|mypy|pyright|clippy")
COSMETIC = re.compile(r"-[qvsx]+|--(?:verbose|quiet|silent|no-header|tb=\w+|color=\w+|no-color|disable-warnings)|--")
_FAILING = re.compile(
    r"^(?:FAILED|ERROR) [\w./-]+::(?:\w+::)*(\w+)|^(?:FAIL|ERROR): (\w+) \(|^ *--- FAIL: (\w+)"
    r"|^test ([\w:]+) \.\.\. FAILED|^ *(?:not ok \d+ - |[●✕✖] )(\w[\w ›.-]{0,100}?)(?: \([\d.]+ ?ms\))?$",  # noqa: RUF001
    re.MULTILINE,
)
_MAX_NAMES = 50


class Run(msgspec.Struct, frozen=True):
    call: str
    time: int
    runner: str  # one of a fixed set of names
    command: str  # the run alone, as it would be typed in the repository's root
    key: str  # the same for commands that differ only in how much they print
    arguments: tuple[str, ...]  # all that it holds besides the runner
    failed: bool
    failing: tuple[str, ...]
    doubt: str | None  # why it is no pass, though it did not fail

    @property
    def passed(self) -> bool:
        return not self.failed and not self.doubt


def no_host(_call: str, _argv: Sequence[str]) -> None:
    return None


class Call:
    """A shell call, with what it shows of each of its commands."""

    def __init__(self, ran: Ran, root: str, host: Host) -> None:
        self._ran, self._root, self._host = ran, root, host
        self.simples = [each for each in shell.commands(ran.command) if each.words]
        self.printed = outputs.tidy(ran.output)

    def placed(self) -> Iterator[tuple[int, shell.Command, str]]:
        """Each command with its folder, from the repository's root."""
        cwd = self._ran.cwd or self._root
        for number, simple in enumerate(self.simples):
            if simple.argv[0] == "cd":
                target = simple.argv[-1]
                cwd = target if target.startswith(("~", "$")) else posixpath.join(cwd, target)
            yield number, simple, posixpath.relpath(cwd, self._root) if cwd.startswith("/") else cwd

    def result(self, deed: Deed, at: int, folder: str) -> tuple[bool, str | None]:
        """Whether that command failed, and if not, why it still is no pass."""
        ran, simples = self._ran, self.simples
        ended = (None, ()) if ran.status is None else (Outcome.RAN, (ran.status,))
        act = Act(ran.time, ran.time, ran.call, "", 0, 0, "", ran.command, ran.cwd, *ended)
        alone = sum(programs.part_in(deed, each) is programs.Part.DOES for each in simples) <= 1
        attempt = attempts.run_at(deed, act, simples, at, self, alone=alone)
        # A script can swallow its runner's status, so a summary of failures outweighs even an exit with 0.
        if attempt.shown is Shown.FAILURE or (deed is Deed.TEST and outputs.failure_in(deed, self.printed)):
            return True, None
        if ran.status and at == len(simples) - 1:
            return True, None
        if folder.startswith(("..", "~", "$")):
            return False, "it ran outside the repository"
        if attempts.spells_success(deed, simples):
            return False, "the command itself holds the words of a result"
        if attempt.shown is not Shown.SUCCESS or attempt.doubt:
            return False, attempt.doubt or "neither its exit status, its output nor the host shows that it passed"
        tested = deed is not Deed.TEST or outputs.any_test_ran(self.printed)
        if tested is None and simples[at].joint == "|" and programs.part_in(deed, simples[at]) is programs.Part.DOES:
            tested = self.host_status(act, simples[at].argv) is not None  # a filter took the count away
        return False, None if tested else "its output does not show that any test ran"

    def output(self, act: Act) -> str:
        return self.printed

    def host_status(self, act: Act, argv: Sequence[str]) -> tuple[int, int] | None:
        return self._host(act.id, argv) if len(self.simples) > 1 else None  # alone, its status is the call's


def run_of(ran: Ran, root: str, host: Host = no_host) -> Run | None:
    if not MAY_BE_A_RUN.search(ran.command):
        return None
    call = Call(ran, root, host)
    for number, simple, folder in call.placed():
        if found := runner_of(simple.argv):
            runner, length = found
            words = [word.replace(f"{root}/", "") if folder == "." else word for word in simple.argv]
            assignments = [word.text for word in simple.assignments]
            arguments = [word for word in words[length:] if not COSMETIC.fullmatch(word)]
            settings = [f"{name}={shlex.quote(value)}" for name, _, value in (a.partition("=") for a in assignments)]
            lead = [*(["cd", shlex.quote(folder), "&&"] if folder != "." else []), *settings]
            # The runner's own spelling is a part of the key: a path to it is something that a witness must share.
            program = re.sub(r"^python3?(?= )", "python", shlex.join(words[:length]))
            failed, doubt = call.result(Deed.TEST, number, folder)
            names = _FAILING.findall(call.printed)
            failing = dict.fromkeys(next(filter(None, each)).rpartition("::")[2] for each in names)
            chosen = [word for word in words[:length] if re.search(r"[/:=]", word)]
            packages = [word for option, word in pairwise(words[:length]) if option == "--with"]
            return Run(
                ran.call,
                ran.time,
                runner,
                command=" ".join([*lead, shlex.join([*words[:length], *arguments])]),
                key=" ".join([*lead, program.replace("python -m pytest", "pytest"), *arguments]),
                arguments=(*assignments, *chosen, *packages, *arguments),
                failed=failed,
                failing=tuple(failing)[:_MAX_NAMES],
                doubt=doubt,
            )
    return None


def script_of(run: Run) -> str:
    """The file of a test script, from the repository's root."""
    simples = shell.commands(run.command)
    name = next((word for word in simples[-1].argv if word.endswith(".sh")), "")
    return posixpath.join(*(each.argv[-1] for each in simples[:-1] if each.argv[:1] == ["cd"]), name)


def writes_after_run(command: str, cwd: str, root: str) -> bool:
    actions = reversed(shell.read(command, cwd))
    after = takewhile(lambda each: not runner_of([each.program or "", *(each.arguments or "").split()]), actions)
    return any(commands.changes_project(action, root) for action in after)


def runner_of(words: list[str]) -> tuple[str, int] | None:
    """Returns the test runner's name, and how many words it and its wrappers take, or None if there is none."""
    launch = shell.launched(words)
    start = len(words) - len(launch.argv)
    if words[start:] != launch.argv or launch.folder or not _KEEP_STATUS.issuperset(launch.wrappers):
        return None
    if launch.program in ("yarn", "pnpm") and launch.argv[1:2] in (["jest"], ["vitest"], ["mocha"]):
        start += 1
    named = [posixpath.basename(word) for word in words[start : start + 1]] + list(words[start + 1 : start + 8])
    for length in range(len(named), 0, -1):
        if found := _RUNNER.fullmatch(" ".join(named[:length])):
            return found[found.lastgroup or 0].replace(" run", "").partition(":")[0], start + length
    if script := _SHELL_SCRIPT.match(" ".join(named[:2])):
        return SCRIPT, start + 1 + script[0].count(" ")
    return ("unittest", start + 1) if _TEST_SCRIPT.fullmatch(" ".join(named[:2])) else None
