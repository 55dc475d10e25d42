"""Recognises a test run, and decides whether it really passed."""

import posixpath
import re
import shlex
from itertools import pairwise, takewhile

import msgspec

from sentinel import shell
from sentinel.memory.skills import commands
from sentinel.model.session_steps import Ran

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
MAY_BE_A_RUN = re.compile(r"test|[tn]ox|jest|mocha|rspec|phpunit|check")
_COSMETIC = re.compile(r"-[qvsx]+|--(?:verbose|quiet|silent|no-header|tb=\w+|color=\w+|no-color|disable-warnings)|--")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PASSED = re.compile(
    r"\b(\d{1,9}) (?:passed|passing|pass$)|^(?:#|\u2139) pass (\d{1,9})|\bPassed: +(\d{1,9})|^OK \((\d{1,9}) tests?"
    r"|tests passed, 0 tests failed out of (\d{1,9})",
    re.MULTILINE,
)
_TOTAL = re.compile(
    r"^Ran (\d{1,9}) tests? in|\b(\d{1,9}) (?:examples?|tests?|runs), (?:\d+ assertions, |with )?0 failures"
    r"|Tests run: (\d{1,9}), Failures: 0",
    re.MULTILINE,
)
_SKIPPED = re.compile(r"skipped=(\d{1,9})|Skipped: (\d{1,9})|\b(\d{1,9}) (?:pending|skipped|skips|excluded)")
_GO_PASSED = re.compile(r"^ok[ \t]+\S+[ \t]+(?:[\d.]+s|\(cached\))(?!.*no tests to run)", re.MULTILINE)
_DOTS = re.compile(r"^[sx]*\.[.sx]* +\[100%\]$", re.MULTILINE)  # all that `pytest -qq` prints of a pass
_FAILED = re.compile(
    r"(?<![\w.])[1-9]\d{0,8} (?:(?:tests? )?failed|failing|failures?\b|errors? in \d)|^FAILED\b|^(?:--- )?FAIL\b"
    r"|^(?:#|\u2139) fail [1-9]|\b(?:Failed|Failures): +[1-9]",
    re.MULTILINE,
)
_FAILING = re.compile(
    r"^(?:FAILED|ERROR) [\w./-]+::(?:\w+::)*(\w+)|^(?:FAIL|ERROR): (\w+) \(|^ *--- FAIL: (\w+)"
    r"|^test ([\w:]+) \.\.\. FAILED|^ *(?:not ok \d+ - |[●✕✖] )(\w[\w ›.-]{0,100}?)(?: \([\d.]+ ?ms\))?$",  # noqa: RUF001
    re.MULTILINE,
)
_MAX_OUTPUT = 200_000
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


def run_of(ran: Ran, root: str) -> Run | None:
    if not MAY_BE_A_RUN.search(ran.command):
        return None
    simples, cwd = shell.commands(ran.command), ran.cwd or root
    for number, simple in enumerate(simples):
        if simple.argv[:1] == ["cd"]:
            cwd = posixpath.join(cwd, simple.argv[-1])
        if found := _runner(simple.argv):
            runner, length = found
            folder = posixpath.relpath(cwd, root) if cwd.startswith("/") else cwd
            words = [word.replace(f"{root}/", "") if folder == "." else word for word in simple.argv]
            assignments = [word.text for word in simple.assignments]
            arguments = [word for word in words[length:] if not _COSMETIC.fullmatch(word)]
            settings = [f"{name}={shlex.quote(value)}" for name, _, value in (a.partition("=") for a in assignments)]
            lead = [*(["cd", shlex.quote(folder), "&&"] if folder != "." else []), *settings]
            # The runner's own spelling is a part of the key: a path to it is something that a witness must share.
            program = re.sub(r"^python3?(?= )", "python", shlex.join(words[:length]))
            output = _COLOUR.sub("", ran.output[-_MAX_OUTPUT:]).replace("\r\n", "\n")
            failed = bool(_FAILED.search(output)) or bool(ran.status and number == len(simples) - 1)
            failing = dict.fromkeys(next(filter(None, each)).rpartition("::")[2] for each in _FAILING.findall(output))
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
                doubt=_doubt(ran, simples, number, output, folder),
            )
    return None


def script_of(run: Run) -> str:
    """The file of a test script, from the repository's root."""
    simples = shell.commands(run.command)
    name = next((word for word in simples[-1].argv if word.endswith(".sh")), "")
    return posixpath.join(*(each.argv[-1] for each in simples[:-1] if each.argv[:1] == ["cd"]), name)


def writes_after_run(command: str, cwd: str, root: str) -> bool:
    actions = reversed(shell.read(command, cwd))
    after = takewhile(lambda each: not _runner([each.program or "", *(each.arguments or "").split()]), actions)
    return any(commands.changes_project(action, root) for action in after)


def _runner(words: list[str]) -> tuple[str, int] | None:
    """Its name, and how many words it takes with whatever starts it."""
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


def _doubt(ran: Ran, simples: list[shell.Command], number: int, output: str, folder: str) -> str | None:
    before, after = simples[:number], {simple.joint for simple in simples[number:]}
    pipefail = any(simple.argv[:1] == ["set"] and "pipefail" in simple.argv for simple in before)
    if "|" in after and not pipefail:
        return "its exit status was piped away"
    if "&" in after:
        return "it ran in the background"
    hiding = {simple.joint for simple in simples[number:-1]} - {"&&", "|"}
    hiding |= set(simples[number].within) - {"subshell", "group"}
    if hiding or any(simple.joint == "||" for simple in before):
        return "another command's exit status stands in for its own"
    if ran.status != 0:
        return "the transcript does not show that it exited with 0"
    if folder.startswith(("..", "~", "$")):
        return "it ran outside the repository"
    others = " ".join(
        word.text for each in simples if each is not simples[number] for word in (*each.words, each.input) if word
    )
    if _count(others.replace("\\n", "\n")) or re.search(r"Ran \d+ test", others):
        return "the command itself holds the words of a result"
    return None if _count(output) > 0 else "its output does not show that any test ran"


def _count(output: str) -> int:
    def total(pattern: re.Pattern[str]) -> int:
        return sum(int(next(filter(None, groups))) for groups in pattern.findall(output))

    marked = len(_GO_PASSED.findall(output)) + len(_DOTS.findall(output))
    return total(_PASSED) or marked or max(total(_TOTAL) - total(_SKIPPED), 0)
