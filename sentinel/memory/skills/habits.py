"""The commands that worked in one session: those that verified its work, and those that cured a failure."""

import re
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from sentinel.memory.skills import commands
from sentinel.memory.skills.spellings import TASK_FILE, Spelling, spelling_of
from sentinel.memory.skills.verification_runs import MAY_BE_A_RUN, Call, Host
from sentinel.model.calls import Deed
from sentinel.model.session_steps import Ran

# Anyone who can make a test print can write an error, so a skill names a failure only in these words.
SYMPTOMS = (
    ("build constraints exclude all Go files", "matched no packages"),
    ("missing go.sum entry", "updates to go.mod needed", "no required module provides package"),
    ("not properly formatted", "would reformat", "Would reformat", "Code style issues"),
    ("No module named",),
    ("Cannot find module", "Cannot find package"),
    ("command not found", ": not found"),
    ("No such file or directory",),
    ("no such table",),
    ("Connection refused", "ECONNREFUSED"),
    ("Permission denied",),
)
_LOOKS = re.compile(
    r"(?:cat|cd|echo|find|grep|head|ls|nl|pwd|rg|sed|sort|tail|tee|tree|true|wc|which"
    r"|git (?:status|diff|log|show|branch|grep|ls-files))(?: |$)"
)
_WHOLE = re.compile(r"(?:\./)?(?:\.|\.\.\.|tests?|spec|src|discover)")
_OBVIOUS = ("go build", "go build .", "go build ./...", "cargo build", "dotnet build")  # these teach a model nothing
_ERROR = re.compile(r"^.*(?:[Ee]rror|ERROR|FAIL|fatal).*\w.*$", re.MULTILINE)
_VARYING = re.compile(r"\S*/\S*|\d+")
_MAX_HABITS = 100
_MAX_COMMANDS = 20


class Habit(msgspec.Struct, frozen=True):
    spelling: Spelling
    call: str  # in which the check passed
    first: str  # the call in which the session first wrote the command
    cures: Spelling | None = None  # the check that had failed
    symptom: tuple[str, ...] = ()  # one of SYMPTOMS, or else a line of the output, which is never served
    origin: str | None = None

    @property
    def replaces(self) -> bool:
        """Whether this remedy is the failed check run another way. Any other remedy is run before the check."""
        return self.cures is not None and self.cures.tool == self.spelling.tool

    @property
    def key(self) -> tuple[str, ...]:
        return (self.spelling.text, *([self.cures.tool, *self.symptom] if self.cures else []))


@dataclass
class _Failure:
    check: Spelling
    symptom: tuple[str, ...]
    since: list[Habit] = field(default_factory=list)  # what was run after it, that may have changed anything


class Habits:
    """Collects a session's working commands. A remedy counts only if nothing else was run or edited before the pass."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._found: dict[tuple[str, ...], Habit] = {}
        self._first: dict[str, str] = {}
        self._failure: _Failure | None = None
        self._unconfirmed: dict[str, Habit] = {}  # cures, by the check that has yet to pass
        self._editors: set[str] = set()  # the calls that edited since the last command
        self._edited: set[str] = set()
        self._task_file: str | None = None  # a file of tasks, such as a Makefile, that the session edited

    def found(self) -> tuple[Habit, ...]:
        return tuple(self._found.values())

    def edited(self, call: str, path: str) -> None:
        self._editors.add(call)
        self._edited.add(path)
        self._task_file = path if TASK_FILE.search(path) else self._task_file

    def ran(self, ran: Ran, root: str) -> None:
        written = [each for each in commands.rewritten(ran.command) if not each.startswith(("/dev/", "/tmp/"))]
        written = [each for each in written if not commands.is_by_product(each)]
        for path in written:
            self.edited("", path.removeprefix(f"{root}/").removeprefix("./"))
        if self._editors - {ran.call}:
            self._failure = None
        self._editors.clear()
        if not self._failure and not MAY_BE_A_RUN.search(ran.command):
            return
        call = Call(ran, root, self._host)
        if len(call.simples) > _MAX_COMMANDS:
            self._failure = None
            return
        for at, simple, folder in call.placed():
            if _LOOKS.match(" ".join(simple.argv[:2])):
                continue
            spelling = spelling_of(simple, folder, root)
            habit = Habit(spelling, ran.call, self._first.setdefault(spelling.text, ran.call))
            if own := spelling.script if spelling.script in self._edited else spelling.is_task and self._task_file:
                habit = replace(habit, origin=f"{own}, after changing that file itself")
            if spelling.deed:
                self._checked(habit, call.printed, *call.result(spelling.deed, at, folder))
            elif self._failure:
                self._failure.since.append(habit)

    def _checked(self, habit: Habit, output: str, failed: bool, doubt: str | None) -> None:
        check, failure, passed = habit.spelling, self._failure, not failed and not doubt
        known = () if passed else next((each for each in SYMPTOMS if any(words in output for words in each)), ())
        if failure and _scope(failure.check) == _scope(check):
            # A known failure that has gone is cured, though the tests may still have faults of their own to show.
            gone = passed or (failure.symptom in SYMPTOMS and failure.symptom != known)
            if gone and (cure := _cure(failure, habit)):
                self._unconfirmed[check.head] = cure
            self._failure = None
        elif failure and check.deed is Deed.BUILD and "build" in check.tool and not failed:
            failure.since.append(habit)
        if passed:
            if _is_general(check):
                self._keep(habit)
            if cure := self._unconfirmed.pop(check.head, None):
                self._keep(replace(cure, call=habit.call))
        elif known or failed:
            line = _ERROR.search(output)
            self._failure = _Failure(check, known or (_VARYING.sub("_", line[0].strip()) if line else "",))

    def _keep(self, habit: Habit) -> None:
        if len(self._found) < _MAX_HABITS:
            self._found.setdefault(habit.key, habit)


def _is_general(check: Spelling) -> bool:
    """Whether a check is useful beyond one task: it runs everything, or shows options that a part needs."""
    if check.bare in _OBVIOUS and not check.lead:
        return False
    whole = not check.choices and all(_WHOLE.fullmatch(each) for each in check.targets)
    return whole or (bool(check.names) and not any(re.search(r"\w\.\w+(?:::|$)", each) for each in check.targets))


def _scope(check: Spelling) -> tuple[object, ...]:
    """Returns what a check covers. A later run that covers less is no remedy."""
    targets = [each.removesuffix("/...").removeprefix("./") for each in check.targets]
    return check.tool, targets, check.choices, "-short" in check.names, "--lib" in check.names


def _cure(failure: _Failure, again: Habit) -> Habit | None:
    same = (failure.check.lead, failure.check.head) == (again.spelling.lead, again.spelling.head)
    if same and len(failure.since) == 1:
        return replace(failure.since[0], cures=failure.check, symptom=failure.symptom)
    if not same and not failure.since:
        way = replace(again.spelling, targets=(), choices=())
        return replace(again, spelling=way, cures=failure.check, symptom=failure.symptom)
    return None
