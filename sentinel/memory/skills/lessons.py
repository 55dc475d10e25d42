"""What one session did, from its transcript alone: its net change, its tests, and where its text came from."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from sentinel import shell
from sentinel.agents import instructions
from sentinel.memory.skills import commands, origins, ranking, tokens, verification_runs
from sentinel.memory.skills.habits import Habit, Habits
from sentinel.memory.skills.net_edits import FileEdits
from sentinel.memory.skills.origins import Passage, Sort
from sentinel.memory.skills.statements import MAX_LINES, MAX_WIDTH, Statement, TooLarge, statements_of
from sentinel.memory.skills.verification_runs import Host, Run, no_host
from sentinel.model.session_steps import Asked, Edited, Instructed, Opened, Ran, Read, Step
from sentinel.model.skills import Repository
from sentinel.model.text import shorten

SKILL_ID = re.compile(r"\bs-[0-9a-frv][0-9a-f]{9}\b")  # v for a way to verify, r for a remedy
MAX_READ = 32 << 20
_MAX_ATTEMPTS = 20
_MAX_FILES = 40
_MAX_MENTION = 10_000
_SHORTEST_PAGE = 40
_HARNESS = ("the agent's ", "a message", "a subagent's task")
_VIEWERS = frozenset("cat sed head tail nl grep rg cd pwd".split())
_PRINTERS = ("cat", "sed", "head", "tail", "nl")
_VIEW = re.compile(r"(?:cat|sed -n (\d{1,9}),\d+p) (\S+)")
_SEARCHES = frozenset(f"the result of {tool}" for tool in ("Grep", "grep_search", "search_file_content"))
_OWN_DIFF = re.compile(r"git diff(?: --[\w=-]*| HEAD| [\w./-]+\.\w+)*")
_LISTED_FILE = re.compile(r"^(?:File: |\+\+\+ b/)?([\w./-]{1,300}\.\w+)(?::|$)", re.MULTILINE)
_MARGIN = re.compile(r"^\S{0,300}?\d[:-](?=\s|\w)|^ *\d+\t|^\+")

Locate = Callable[[str, str | None], tuple[str, Repository]]


class Source(msgspec.Struct, frozen=True):
    """Instructions that a session loaded."""

    name: str
    text: str


def is_instructions(path: str) -> bool:
    """Whether a file holds instructions, which an agent obeys even if it reads them with a tool."""
    return posixpath.basename(path) in (*instructions.MAIN, "SKILL.md")


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    session: str
    problem: str | None = None  # why no fix can be learned from it
    start: int = 0
    end: int = 0
    top: str = ""  # of its working tree
    repository: Repository = Repository("")
    parent: str | None = None
    opening: str = ""  # its first call, which a copy of the session has too
    unrecorded: str | None = None
    shown: frozenset[str] = frozenset()  # the skills whose ids it read
    sources: tuple[Source, ...] = ()
    pages: dict[str, str] = {}  # the names of the documents and tool results that it read, by their hashes
    terms: tuple[str, ...] = ()
    statements: tuple[Statement, ...] = ()
    unsure: tuple[str, ...] = ()  # files that it changed in ways which the record does not show
    created: tuple[str, ...] = ()
    traced: dict[str, str] = {}  # the origins of new files' names, of mended tests, and of test commands by their keys
    hidden: bool = False  # some command may have changed further files
    attempts: tuple[Statement, ...] = ()  # lines with which the tests failed, and which it took back
    passes: tuple[Run, ...] = ()
    failing: tuple[str, ...] = ()  # the tests that went from red to green
    failure: Run | None = None  # its last run, if that came after its last edit and failed
    broken: tuple[tuple[str, str], ...] = ()  # the statements in place at its last run, if that failed
    failed: int = 0  # when its tests last failed
    habits: tuple[Habit, ...] = ()

    @property
    def paths(self) -> set[str]:
        return {*(each.path for each in self.statements), *self.unsure}


def learn(agent: str, session: str, steps: Iterable[Step], locate: Locate, host: Host = no_host) -> Lesson:
    reading = _Reading(Lesson(agent=agent, session=session), locate, host)
    for step in steps:
        reading.take(step)
    return reading.lesson()


def traced_to(lesson: Lesson, passages: Callable[[Statement | str], list[Passage]]) -> Lesson:
    """Returns the lesson with its origins. `passages` gives what was read before a statement, file or call."""
    names = {path: origins.origin_of_name(posixpath.basename(path), passages(path)) for path in lesson.created}
    for path in set(lesson.unsure) - set(names):
        told = (each for each in passages(path) if each.sort is Sort.INSTRUCTIONS)
        names[path] = origins.origin_of_name(posixpath.basename(path), told)
    names |= {run.key: origins.origin_of_arguments(run.arguments, passages(run.call)) for run in lesson.passes}
    traced = {name: origin for name, origin in names.items() if origin} | lesson.traced

    def trace(each: Statement) -> Statement:
        return replace(each, origin=each.origin or origins.origin_of(each, passages(each)) or traced.get(each.path))

    statements, attempts = tuple(map(trace, lesson.statements)), tuple(map(trace, lesson.attempts))
    for name in lesson.failing:
        told = (each for each in passages(name) if each.sort is Sort.INSTRUCTIONS)
        copied = (each.origin for each in statements if each.sign == "+" and name in each.text)
        if origin := next(filter(None, copied), None) or origins.origin_of_name(name, told):
            traced.setdefault(name, origin)
    return replace(lesson, statements=statements, attempts=attempts, traced=traced)


class _Reading:
    def __init__(self, lesson: Lesson, locate: Locate, host: Host) -> None:
        self._lesson, self._locate, self._host = lesson, locate, host
        self._habits = Habits(host)
        self._files: dict[str, FileEdits] = {}
        self._sources: dict[Source, None] = {}
        self._shown: set[str] = set()
        self._terms: dict[str, None] = {}
        self._passages: list[Passage] = []
        self._pages: dict[str, str] = {}
        self._read = 0
        self._first: dict[str, int] = {}  # how many passages it had read when it first wrote a line, file or call
        self._last: dict[str, int] = {}  # and when it last edited a file
        self._runs: list[Run] = []
        self._settled = 0  # how many runs came before the last change
        self._changed = 0
        self._editor = ""  # the call that made the last recorded edit
        self._attempts: list[list[Statement]] = []
        self._broken: list[Statement] = []
        self._made: set[str] = set()  # files that a command wrote to, with no sign that they were there before
        self._mentions: list[str] = []  # its prompts, commands and test results
        self._written: set[str] = set()  # the code on each line that it has added
        self._hidden = self._integrated = False
        self._start = self._end = 0

    def take(self, step: Step) -> None:
        self._start, self._end = self._start or step.time, max(self._end, step.time)
        if isinstance(step, Asked | Instructed | Read | Ran):
            self._shown.update(SKILL_ID.findall(step.output if isinstance(step, Ran) else step.text))
        if isinstance(step, Edited | Ran) and not self._lesson.opening:
            what = step.path if isinstance(step, Edited) else step.command[:100]
            self._lesson = replace(self._lesson, opening=f"{step.call} {what}")
        match step:
            case Opened():
                self._open(step)
            case Asked():
                self._terms |= dict.fromkeys(ranking.terms_of(step.text))
                self._mentions.append(step.text[:_MAX_MENTION])
                self._note("the prompt", step.text, Sort.PROSE)
            case Instructed() if step.text.strip():
                self._sources[Source(step.name, step.text)] = None
            case Read():
                self._view(step)
            case Edited():
                self._edit(step)
            case Ran():
                self._run(step)

    def lesson(self) -> Lesson:
        lesson = self._with_fix()
        habits = tuple(
            replace(each, origin=each.origin or origins.origin_of_command(each.spelling, self._before(each.first)))
            for each in (self._habits.found() if self._read <= MAX_READ else ())
        )
        if habits or not lesson.problem:
            lesson = replace(lesson, sources=tuple(self._sources), pages=self._pages, habits=habits)
        return lesson if lesson.problem else traced_to(lesson, self._before)

    def _with_fix(self) -> Lesson:
        edited = {path: file for path, file in self._files.items() if file.edited}
        last = self._runs[self._settled :]
        lesson = replace(self._lesson, start=self._start, end=self._end, shown=frozenset(self._shown))
        try:
            statements = self._net()
        except TooLarge:
            limit = f"{_MAX_FILES} files, {MAX_LINES} lines, or {MAX_WIDTH} characters a line"
            return replace(lesson, problem=f"its change is over the limit of {limit}")
        unsure = tuple(path for path, file in edited.items() if not file.sure)
        failure = last[-1] if last and last[-1].failed else None
        kept = {(each.path, each.key) for each in statements}
        tried = {(each.path, each.key): each for attempt in self._attempts for each in attempt if each.sign == "+"}
        attempts = tuple(each for key, each in tried.items() if key not in kept and each.path not in unsure)
        failed = max((run.time for run in self._runs if run.failed), default=0)
        lesson = replace(
            lesson, statements=tuple(statements), unsure=unsure, attempts=attempts, failure=failure, failed=failed
        )
        lesson = replace(lesson, broken=tuple((each.path, each.key) for each in self._broken if each.sign == "+"))
        if problem := self._problem(lesson, last):
            return replace(lesson, problem=problem)
        passes = {run.key: run for run in last}
        return replace(
            lesson,
            terms=tuple(self._terms)[: ranking.MAX_TERMS],
            created=tuple(path for path in sorted(lesson.paths) if edited[path].created or path in self._made),
            hidden=self._hidden,
            passes=tuple(run for run in passes.values() if run.passed),
            failing=tuple(dict.fromkeys(self._mended([run for run in passes.values() if run.passed], last))),
        )

    def _problem(self, lesson: Lesson, last: list[Run]) -> str | None:
        if not lesson.top:
            return "its transcript does not say which folder it worked in"
        if not lesson.paths:
            return "its transcript shows no net change to the repository's code"
        if not last:
            return "it changed files after its last test run" if self._runs else "it ran no test runner that is known"
        if lesson.failure:
            return "its last test run failed"
        if not any(run.passed for run in {run.key: run for run in last}.values()):
            return f"its last test run does not count: {last[-1].doubt}"
        if self._went_around(last):
            return "the tests that failed before its change still failed, and only a choice of others passed"
        if self._read > MAX_READ:
            return f"it read more than the limit of {MAX_READ >> 20} MiB, so its text cannot be traced"
        return None

    def _went_around(self, last: list[Run]) -> bool:
        latest = {run.key: run for run in last}.values()
        before = {name for run in self._runs[: self._settled] for name in run.failing}
        chosen = all(any("=" not in each for each in run.arguments) for run in latest if run.passed)
        return chosen and bool(before) and before <= {name for run in latest for name in run.failing}

    def _mended(self, passes: list[Run], last: list[Run]) -> Iterator[str]:
        still = {name for run in last for name in run.failing}
        for run in self._runs[: self._settled]:
            if any(each.key == run.key or (each.runner == run.runner and not each.arguments) for each in passes):
                yield from (name for name in run.failing if name not in still)

    def _open(self, step: Opened) -> None:
        lesson = self._lesson
        if step.cwd and not lesson.top:
            top, repository = self._locate(step.cwd, step.remote)
            lesson = replace(lesson, top=top, repository=repository)
        parent = step.parent if lesson.parent is None else lesson.parent
        self._lesson = replace(lesson, parent=parent, unrecorded=lesson.unrecorded or step.unrecorded)

    def _inside(self, path: str) -> str | None:
        top = self._lesson.top.rstrip("/")
        whole = posixpath.normpath(posixpath.join(top, path))
        inside = whole.removeprefix(f"{top}/")
        return inside if top and inside != whole and not commands.is_by_product(inside) else None

    def _view(self, step: Read) -> None:
        if step.origin in _SEARCHES and (language := self._language(_LISTED_FILE.findall(step.text))).comments:
            self._note_code(step.origin, step.text, language, None)
            return
        is_page = not (tokens.language_of(step.origin).comments and step.line) and not is_instructions(step.origin)
        if is_page and len(step.text) >= _SHORTEST_PAGE and not step.origin.startswith(_HARNESS):
            name = (step.line and self._inside(step.origin)) or step.origin
            self._pages[sha256(step.text.encode(errors="replace")).hexdigest()[:16]] = shorten(name, 100)
        if step.line is None:
            self._note(step.origin, step.text, Sort.PROSE)
            return
        if is_instructions(step.origin) and step.text.strip():
            self._sources[Source(step.origin, step.text)] = None
        if path := self._inside(step.origin):
            self._files.setdefault(path, FileEdits()).view(step.line, step.text)
        self._note_code(path or step.origin, step.text, tokens.language_of(path or ""), step.line)

    def _note_code(self, name: str, text: str, language: tokens.Language, line: int | None) -> None:
        code, prose = tokens.split_prose(text, language) if language.comments else ("", text)
        # A name does not become the repository's when the session reads back a line in which it wrote that name.
        if own := self._written:
            code = "\n".join(
                each if own.isdisjoint((each.strip(), _MARGIN.sub("", each).strip())) else ""
                for each in code.split("\n")
            )
        self._note(name, code, Sort.CODE, line)
        self._note(name, prose, Sort.PROSE, line)

    def _note(self, name: str, text: str, sort: Sort, line: int | None = None) -> None:
        self._read += len(text)
        if text.strip() and self._read <= MAX_READ:
            self._passages.append(Passage(shorten(name, 100), text, sort, numbered=line))

    def _edit(self, step: Edited) -> None:
        if not (path := self._inside(step.path)):
            return
        self._resume(step.time)
        self._habits.edited(step.call, path)
        file = self._files.setdefault(path, FileEdits())
        file.apply(step)
        for line in set(file.after) - set(file.before):
            self._written.add(tokens.split_prose(line or "", tokens.language_of(path))[0].strip())
        self._editor = step.call
        self._change(step.time)
        self._first.setdefault(path, len(self._passages))
        self._last[path] = len(self._passages)
        for line in filter(None, file.after):
            self._first.setdefault(f"{path}\0{line.strip()}", len(self._passages))

    def _change(self, time: int) -> None:
        self._settled, self._changed = len(self._runs), time

    def _run(self, step: Ran) -> None:
        top = self._lesson.top
        self._first[step.call] = len(self._passages)
        run = verification_runs.run_of(step, top, self._host) if top else None
        if top:
            self._habits.ran(step, top)
        cwd = step.cwd or top
        writes = not step.diffed and commands.may_write(step.command, cwd, top)
        if writes and not run and commands.only_integrates(step.command, cwd, top):
            self._integrated = True
        elif writes:
            self._change(step.time)
            if not commands.only_formats(step.command, cwd, top):
                self._unrecorded_change(step)
        if run:
            self._resume(step.time)
            self._runs.append(self._through_script(run, step))
            overtaken = step.began is not None and step.began < self._changed
            # Of a command that both edits and tests, only the order of its words tells which came first.
            if overtaken or (
                (writes or self._editor == step.call) and verification_runs.writes_after_run(step.command, cwd, top)
            ):
                self._change(self._changed)
            self._broken = []
            if run.failed and len(self._attempts) < _MAX_ATTEMPTS:
                with suppress(TooLarge):  # such an attempt is no advice
                    self._broken = self._net()
                    self._attempts.append(self._broken)
            self._mentions.append(step.output[-_MAX_MENTION:])
        self._mentions.append(step.command[:_MAX_MENTION])
        self._note_output(step, is_run=run is not None)

    def _through_script(self, run: Run, step: Ran) -> Run:
        """A test script that the session itself changed may print anything, so its text must be a real run."""
        file = (
            self._files.get(self._inside(verification_runs.script_of(run)) or "")
            if run.runner == verification_runs.SCRIPT
            else None
        )
        if not file or not file.edited:
            return run
        text = "\n".join(filter(None, file.after)) if file.sure and None not in file.after else ""
        inner = verification_runs.run_of(replace(step, command=text), self._lesson.top)
        real = inner and inner.runner != verification_runs.SCRIPT and not inner.doubt
        return run if real else replace(run, doubt="it wrote the test script itself, which shows no plain test run")

    def _unrecorded_change(self, step: Ran) -> None:
        for name in commands.rewritten(step.command):
            if tokens.language_of(name).comments and (path := self._inside(posixpath.join(step.cwd or "", name))):
                known = path in self._files or any(posixpath.basename(path) in each for each in self._mentions)
                if not known and name in commands.filled(step.command):
                    self._made.add(path)
                self._edit(Edited(step.time, step.call, path))
        everything = commands.moves_the_tree(step.command)
        self._hidden |= not everything or any(file.edited for file in self._files.values())
        for path, file in self._files.items():
            file.sure &= not (file.edited and (everything or posixpath.basename(path) in step.command))

    def _resume(self, time: int) -> None:
        """Counts an earlier merge or change of branch as a change, now that the work goes on after it."""
        if self._integrated:
            self._integrated = False
            self._change(time)
            for file in self._files.values():
                file.sure &= not file.edited

    def _note_output(self, step: Ran, *, is_run: bool) -> None:
        name = f"the output of {shorten(step.command, 60)}"
        commands = shell.commands(step.command)
        simples = [each.argv for each in commands]
        launches = map(shell.launched, simples)
        printed = (word for each in launches if each.program in _PRINTERS for word in each.argv[1:])
        alone = " ".join(simples[0]) if len(commands) == 1 and _is_bare(commands[0]) else ""
        if any(map(is_instructions, printed)) and step.status == 0 and not _VIEW.fullmatch(alone):
            self._sources[Source(name, step.output)] = None
        if is_run:
            self._note(name, step.output, Sort.RESULTS)
        elif step.status == 0 and (view := _VIEW.fullmatch(alone)):
            self._view(Read(step.time, posixpath.join(step.cwd or "", view[2]), step.output, int(view[1] or 1)))
        elif all(simple and simple[0] in _VIEWERS for simple in simples):
            files = [word for simple in simples for word in simple[1:] if re.search(r"\w\.\w+$", word)]
            self._note_code(name, step.output, self._language(files or _LISTED_FILE.findall(step.output)), None)
        elif _OWN_DIFF.fullmatch(alone):
            self._note_code(name, step.output, self._language(_LISTED_FILE.findall(step.output)), None)
        else:
            self._note(name, step.output, Sort.PROSE)

    def _language(self, files: Iterable[str]) -> tokens.Language:
        """Returns the files' common language. Output from several kinds of file counts as prose."""
        languages = {tokens.language_of(file) for file in files if self._inside(file)}
        return languages.pop() if len(languages) == 1 else tokens.Language()

    def _net(self) -> list[Statement]:
        edited = {path: file for path, file in self._files.items() if file.edited}
        if len(edited) > _MAX_FILES:
            raise TooLarge
        found = [each for path, file in sorted(edited.items()) if file.sure for each in statements_of(path, file)]
        if sum(each.text.count("\n") + 1 for each in found) > MAX_LINES:
            raise TooLarge
        return found

    def _before(self, what: Statement | str) -> list[Passage]:
        """Returns the passages read before `what` was written. Later ones may only echo the session's own text."""
        if isinstance(what, str):
            return self._passages[: self._first.get(what)]
        lines = (self._first.get(f"{what.path}\0{line.strip()}") for line in what.text.split("\n"))
        known = [each for each in lines if each is not None] if what.sign == "+" else []
        return self._passages[: max(known) if len(known) > what.text.count("\n") else self._last[what.path]]


def _is_bare(command: shell.Command) -> bool:
    return not (command.assignments or command.redirects or command.input or command.within)
