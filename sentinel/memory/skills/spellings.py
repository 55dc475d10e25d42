"""The forms of command that a skill may hold. A model will run what is served, so all else is refused.

Witnesses do not make a command safe: one poisoned page or error message can lead every session to the same one. So a
served command starts only a known tool or something that the repository itself defines. It names no package, address
or path outside the repository, has no shell syntax, and has no option or variable that loads code from elsewhere.
"""

import re
import shlex
from collections.abc import Iterator

import msgspec

from sentinel import shell
from sentinel.memory.skills.verification_runs import COSMETIC, SCRIPT, runner_of
from sentinel.model.calls import Deed
from sentinel.model.text import shorten

TASK_FILE = re.compile(r"(?:^|[/ ])(?:(?i:makefile|justfile)|package\.json|\.?mise\.toml|mise-tasks/\S+)$")

_TASKS = r"(?:(?:npm|pnpm|yarn|bun|mise) run|make|just)"
_PYTHON = r"(?:python[\d.]* -m )?"
_CHECK = re.compile(
    rf"(?:{_TASKS}|pnpm|yarn) (?:lint|typecheck|build|check)(?:[:-][\w-]+)?|go (?:build|vet)|golangci-lint run"
    rf"|cargo (?:build|check|clippy)|dotnet build|tsc|eslint|{_PYTHON}(?:mypy|pyright|ruff check|flake8|pylint)"
)
# These take what they install from the repository's own manifest.
_UPKEEP = re.compile(
    r"(?:npm|pnpm|yarn|bun|bundle|poetry|composer|mise) install|npm ci|uv sync|go mod (?:tidy|download|vendor)"
    rf"|cargo fetch|dotnet restore|mix deps\.get|{_PYTHON}(?:uv )?pip3? install (?:-e \.|-r requirements[\w-]*\.txt)"
    rf"|git submodule update --init(?: --recursive)?|{_TASKS} \w[\w:-]{{0,39}}"
)
_REWRITER = re.compile(rf"go (?:fmt|generate|clean)|gofmt|goimports|cargo fmt|prettier|{_PYTHON}(?:black|ruff format)")
_OWN_SCRIPT = re.compile(r"(?:(?:ba)?sh |python[\d.]* |node |\./)([\w./-]+\.(?:sh|py|[cm]?js))")
# These tools may read a further argument as another task to run.
_TAKES_TASKS = re.compile(r"(?:npm|pnpm|yarn|bun|mise|make|just|rake|mvnw?|tox|nox)\b")
_WRAPPERS = re.compile(
    r"(?:(?:time|env|timeout \d+[sm]?) )*((?:(?:uv|poetry|pdm|pipenv|hatch) run|bundle exec|pnpm exec|npx) )?"
)
# `npx` fetches any name that the repository lacks, and other tools' names may be a stranger's on npm.
_FROM_NPM = re.compile(r"(?:jest|vitest|mocha|tsc|eslint|prettier|pyright)(?: run)?")
# Inside the repository. A first part with a dot in it would be a host's name to Go.
_PATH = re.compile(r"(?!.*(?<!\.)\.\.(?!\.)|[\w-]+\.[\w.-]+/)[\w.][\w./-]{0,119}(?:::\w{1,80}){0,2}", re.ASCII)
_INSTALLED = re.compile(r"(?:\./)?(?:\.?venv/bin|node_modules/\.bin)/")
_VALUE = re.compile(r"(?!.*\.\.)[\w.][\w.,/+-]{0,39}")
_CHOICE = re.compile(r"[\w^][\w .:|/^$*-]{0,99}")
_VARIABLE = re.compile(
    r"(?:CI|CGO_ENABLED|RUST_BACKTRACE)=(?:[01]|true|false)|(?:NODE|RAILS|MIX)_ENV=(?:test|development)|TZ=UTC"
    r"|(?:LANG|LC_ALL)=(?:C|en_US)(?:\.UTF-8)?|PYTHONPATH=(?:\.|(?:\./)?(?:src|lib))"
)
_FLAGS = frozenset(
    "-race -cover -short -w -l --write --fix --noEmit --strict --workspace --all --all-features --all-targets --lib"
    " --release --locked --offline --frozen-lockfile --runInBand --ci --run -testcache".split()
)
_SETTINGS = frozenset("-tags --build-tags -timeout --timeout --features --import-mode -n".split())
_CHOICES = frozenset("-run -k -m -t --grep --filter".split())
_EVERYDAY = frozenset("test check lint build typecheck fmt format".split())
_MAX_WORDS = 30


class Spelling(msgspec.Struct, frozen=True):
    """One command, written so that two sessions' spellings of it are equal."""

    tool: str  # the same however it is started
    deed: Deed | None  # None: it verifies nothing, and can only be a remedy
    lead: str  # the folder that it runs in
    head: str  # with its variables and options
    targets: tuple[str, ...] = ()
    choices: tuple[tuple[str, str], ...] = ()  # the options that choose tests, with their values
    names: tuple[str, ...] = ()  # what in it a session may have been told: options, a task, a script
    script: str | None = None  # the repository's file that it runs
    unfit: str | None = None  # why it is never served

    @property
    def bare(self) -> str:
        return " ".join([self.head, *(f"{option} NAME" for option, _ in self.choices), *self.targets])

    @property
    def text(self) -> str:
        return self.lead + self.bare

    @property
    def is_task(self) -> bool:
        return bool(_TAKES_TASKS.match(self.tool))


def objection_to(command: str) -> str | None:
    """Returns why a fix's test command, as `Run.command` has it, may not be served, or None if it may."""
    *moves, run = shell.commands(command)
    return spelling_of(run, moves[0].argv[-1] if moves else ".", None).unfit


def spelling_of(command: shell.Command, folder: str, root: str | None) -> Spelling:
    words = [word.removeprefix(f"{root}/") if root and folder == "." else word for word in command.argv]
    variables = [word.text for word in command.assignments]
    argv = shell.launched(words).argv
    before = words[: len(words) - len(argv)]
    variables += [word for word in before if before[0] == "env" and re.match(r"\w+=", word)]
    wrappers = _WRAPPERS.fullmatch("".join(f"{word} " for word in before if word not in variables))
    tool, deed, length = _tool(argv)
    lead = "" if folder == "." else f"cd {shlex.quote(folder)} && "
    start, options, targets, choices = " ".join(argv[:length]), list[str](), list[str](), list[tuple[str, str]]()
    script = found[1].removeprefix("./") if (found := _OWN_SCRIPT.fullmatch(start)) else None
    paths = [
        each.removeprefix("/usr/bin/") for each in argv[:length] if "/" in each or not re.fullmatch(r"[\w.:-]+", each)
    ]
    script = script or next(
        (each.removeprefix("./") for each in paths if "/" in each and not _INSTALLED.match(each)), None
    )
    objections = [f"it sets `{shorten(each, 40)}`" for each in variables if not _VARIABLE.fullmatch(each)]
    if not length:
        objections.append("it is no known tool, nor a task or script of the repository")
    elif not wrappers or words[len(before) :] != argv or len(words) > _MAX_WORDS:
        objections.append("it is started in a way that can fetch or run something else")
    elif wrappers[1] == "npx " and not _FROM_NPM.fullmatch(start):
        objections.append("`npx` could fetch a stranger's package of that name")
    elif not all(_PATH.fullmatch(each) for each in (folder, *paths)):
        objections.append("it names a path outside the repository")
    closed = bool(script and not deed) or bool(_UPKEEP.fullmatch(tool) or _TAKES_TASKS.match(tool))
    for option, value in _arguments(argv[length:]):
        if closed or tool == SCRIPT:
            objections.append("it hands a task, a script or an installer further words")
        elif option in _CHOICES and _CHOICE.fullmatch(value):
            choices.append((option, value))
        elif option in _SETTINGS and _VALUE.fullmatch(value):
            options.append(f"{option}{'=' if len(option) > 2 else ' '}{value}")
        elif option in _FLAGS and not value:
            options.append(option)
        elif not option and _PATH.fullmatch(value):
            targets.append(value.rstrip("/"))
        else:
            objections.append(f"`{shorten(option or value, 40)}` is no option or path that is known to be harmless")
    if objections:
        return Spelling(tool, deed, lead, shorten(shlex.join([*variables, *words]), 300), unfit=objections[0])
    options = sorted(set(options))
    head = " ".join([*sorted(variables), f"{(wrappers and wrappers[1]) or ''}{start}", *options])
    task = [argv[length - 1]] if re.match(_TASKS, tool) and argv[length - 1] not in _EVERYDAY else []
    told = [each for each in (*variables, *options) if len(each) > 2]
    names = (*told, *(each.replace("=", " ") for each in told), *task, *filter(None, [script]))
    return Spelling(tool, deed, lead, head, tuple(targets), tuple(choices), tuple(dict.fromkeys(names)), script)


def _tool(argv: list[str]) -> tuple[str, Deed | None, int]:
    """Returns a command's tool, what it verifies, and how many words name it, which is 0 for an unknown tool."""
    if runner := runner_of(argv):
        name, length = runner
        return " ".join(argv[:length]) if _TAKES_TASKS.match(name) else name, Deed.TEST, length
    named = [word if number else word.rpartition("/")[2] for number, word in enumerate(argv[:6])]
    for length in range(len(named), 0, -1):
        name = " ".join(named[:length])
        if _CHECK.fullmatch(name):
            return re.sub(f"^{_PYTHON}", "", name), Deed.BUILD, length
        if _UPKEEP.fullmatch(name) or _REWRITER.fullmatch(name) or _OWN_SCRIPT.fullmatch(" ".join(argv[:length])):
            return name, None, length
    return "", None, 0


def _arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value, and each other word with no option. Cosmetic options are left out."""
    rest = iter(words)
    for word in rest:
        option, has_value, value = word.partition("=")
        if COSMETIC.fullmatch(word) or word == "-count=1":
            continue
        if not word.startswith("-"):
            yield "", word
        else:
            yield option, next(rest, "") if not has_value and option in _SETTINGS | _CHOICES else value
