"""Takes the excluded projects' work out of host events, looks at processes and skip records, before they are sealed.

Excluded are an agent that began in such a project with all beneath it, and any other command that runs there or names
a file there. All that runs beneath an agent of a watched project is that project's, wherever it runs.
Beneath an agent that serves several projects, `served_commands.py` also knows the commands that run elsewhere.

An excluded process keeps its pid, its parent and its times, so that what it does to a watched file is still traced.
It counts as lacking its arguments, so no call is accused for want of it.
"""

import os
import re
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import islice
from typing import NamedTuple, assert_never

import msgspec
from msgspec.structs import replace

from sentinel.agents import cleaner_commands, instructions, transcript_paths
from sentinel.agents.base import Agent, Role
from sentinel.agents.fields import arguments_of, basename, script_of
from sentinel.agents.naming import unwrapped
from sentinel.agents.registry import agent_named, agent_of_process, unwrap
from sentinel.config.paths import in_home, names_home
from sentinel.host.processes import Processes
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.files import Skip
from sentinel.model.host import Access, Actor, Exec, Exit, Fork, HostBatch, HostEvent, Job, Process, Touch
from sentinel.model.runs import Base
from sentinel.model.text import UUID, path_of, text_of
from sentinel.scope.excluded_projects import Belongs, Named, locate
from sentinel.scope.plan import Plan
from sentinel.shell import INTERPRETER, SHELL, joined, unparsed
from sentinel.shell.wrappers import plain_command

MARK = "[excluded]"
_MAX_PROCESSES = 65_536
_REPLAYED = 2000  # batches, for the agents that began before this start
_MAX_WORDS = 64
_SYSTEM = ("/bin/", "/usr/bin/")
_decode_batch = msgspec.json.Decoder(HostBatch).decode


class _Tree(Enum):
    """The kind of process tree that a process is in, which its children inherit."""

    WATCHED = "an agent in a watched project"
    EXCLUDED = "an agent or a command line in an excluded project"


class _Server(NamedTuple):
    """The tree of an agent that serves any project, in which each command is placed by itself."""

    agent: str


_Above = _Tree | _Server | None


class HostExclusion:
    def __init__(self, plan: Plan, bases: Callable[[], Sequence[Base]]) -> None:
        self._home, self._exclusions, self._bases = plan.home, plan.folders.exclusions, bases
        self._folders, self._in_use = self._exclusions.folders, plan.in_use
        self._served = plan.folders.served
        self._trees: dict[int, tuple[int, _Above, bool]] = {}  # by pid: its parent, its tree, whether masked
        self._agents: dict[int, bool] = {}  # by pid: whether it was seen to write a watched project's transcript
        self._written: set[Named] = set()  # by excluded agents, and gone before a record of theirs was read

    def resume(self, ledger: Reader, processes: Processes) -> None:
        if not self._folders:
            return
        for entry in reversed(list(islice(ledger.of_kind(Kind.HOST, newest_first=True), _REPLAYED))):
            for event in _decode_batch(entry.body).events if entry.body else ():
                if isinstance(event, Exit):
                    self._trees.pop(event.pid, None)
                elif isinstance(event, Exec) and agent_of_process(event.exe, event.argv):
                    self._event(event)
        for process in processes.described(processes.pids()) if self._in_use else ():
            if agent_of_process(process.exe, process.argv) and process.pid not in self._trees:
                self._remember(process.pid, 0, *self._place(process, None))
                self._agents[process.pid] = False

    def sift(self, drafts: list[Draft]) -> list[Draft]:
        return [kept for each in drafts for kept in self._draft(each)] if self._folders else drafts

    def actor(self, actor: Actor) -> Actor:
        """Masks the actor's excluded processes, except a cleaner aimed at watched transcripts, which is evidence."""
        if not self._folders:
            return actor
        self._served.expire()
        tree: _Above = None
        shown = []
        for process in reversed((actor.process, *actor.ancestors)):
            tree, excluded = self._place(process, tree)
            if excluded and self._is_cleaner(process):
                process = replace(process, cwd=process.cwd if self._aimed.search(process.cwd or "") else None)
            elif excluded:
                exe, argv = self._masked(process)
                process = Process(process.pid, argv, exe, process.started)
            shown.append(process)
        return Actor(shown[-1], tuple(reversed(shown[:-1])))

    def keeps(self, job: Job) -> bool:
        if not self._folders:
            return True
        if not any(map(self._mentions_excluded, (job.origin, job.command, job.script or ""))):
            return True
        command, script = self._without_excluded(job.command), self._without_excluded(job.script or "")
        if self._mentions_excluded(job.origin):  # a project's hook is told only of that project's transcripts
            command, script = (text.replace("transcript_path", "excluded") for text in (command, script))
        return cleaner_commands.is_cleaning(replace(job, command=command, script=script or None), self._aimed)

    @property
    def _aimed(self) -> re.Pattern[str]:
        return transcript_paths.pattern(tuple(self._bases()), text_of(self._home))

    def _draft(self, sealed: Draft) -> list[Draft]:
        if sealed.kind is Kind.SKIP:
            where = msgspec.json.decode(sealed.body, type=Skip).location
            base, name = Base(where.agent, where.base), path_of(where.name)
            hidden = base in self._bases() and self._exclusions.of_file_or_folder((base, name)) is Belongs.EXCLUDED
            return [] if hidden else [sealed]
        if sealed.kind is not Kind.HOST:
            return [sealed]
        batch = _decode_batch(sealed.body)
        self._served.expire()
        events = tuple(filter(None, map(self._event, batch.events)))
        return [draft(Kind.HOST, HostBatch(batch.span, events), sealed.stream)]

    def _event(self, event: HostEvent) -> HostEvent | None:
        parent, tree, masked = self._trees.get(event.pid, (None, None, False))
        # A pid with another parent has been given out again, unless it is an orphan's.
        if parent is None or (parent not in (0, event.ppid) and parent in self._trees and event.ppid != 1):
            _, tree, masked = self._trees.get(event.ppid, (0, None, False))
        match event:
            case Fork() if self._trees.get(event.child, (None,))[0] != event.pid:  # audit may tell of the exec first
                self._remember(event.child, event.pid, tree, masked)
            case Exit():
                self._trees.pop(event.pid, None)
                self._agents.pop(event.pid, None)
            case Exec():
                below, excluded = self._place(event, tree)
                self._remember(event.pid, event.ppid, below, excluded)
                self._agents.pop(event.pid, None)
                if agent_of_process(event.exe, event.argv):
                    self._agents[event.pid] = False
                if excluded:
                    exe, argv = self._masked(event)
                    return replace(event, exe=exe, argv=argv, cwd=None, cut=True)
            case Touch():
                return self._touch(event, tree, masked)
            case Access():
                return self._access(event, tree, masked)
            case Fork():
                pass
            case _:
                assert_never(event)  # a new kind of event must not pass unsifted
        return event

    def _touch(self, touch: Touch, tree: _Above, masked: bool) -> Touch | None:
        if touch.action == "write" and touch.pid in self._agents and (file := locate(touch.path, self._bases())):
            self._note_writer(touch, file, tree)
        shown = [bool(path and self._shows(path, masked)) for path in (touch.path, touch.destination)]
        if not any(shown):
            return None
        return replace(
            touch,
            exe=MARK if self._holds(touch.exe) else touch.exe,
            path=touch.path if shown[0] or not touch.path else MARK,
            destination=touch.destination if shown[1] or not touch.destination else MARK,
        )

    def _access(self, access: Access, tree: _Above, masked: bool) -> Access | None:
        if masked or tree is _Tree.EXCLUDED:
            return None
        if access.action not in ("connect", "incomplete") and not self._shows(access.target, masked):
            return None
        return replace(access, exe=MARK) if self._holds(access.exe) else access

    def _note_writer(self, touch: Touch, file: Named, tree: _Above) -> None:
        """Reclassifies an agent by the transcript that it writes, since an editor may start it in any folder."""
        place = agent_named(file[0].agent).place(file[1])
        if not isinstance(tree, _Tree) or not place or place.role is not Role.TRANSCRIPT:
            return
        belongs = self._exclusions.of_file_or_folder(file)
        self._agents[touch.pid] |= belongs is Belongs.WATCHED
        if belongs is (Belongs.EXCLUDED if tree is _Tree.WATCHED else Belongs.WATCHED):
            serves_both = self._agents[touch.pid]
            self._remember(touch.pid, touch.ppid, _Server(file[0].agent) if serves_both else _Tree.EXCLUDED, False)
        elif belongs is Belongs.UNKNOWN and tree is _Tree.EXCLUDED:
            self._written.add(file)

    def _shows(self, path: str, masked: bool) -> bool:
        if file := locate(path, self._bases()):
            belongs = self._exclusions.of_file_or_folder(file)
            return belongs is Belongs.WATCHED or (belongs is Belongs.UNKNOWN and file not in self._written)
        if self._holds(path):
            return False
        leaf = basename(path)
        # Audit cannot always tell a file's folder.
        is_transcript = not path.startswith("/") and leaf.endswith(".jsonl")
        is_agents = any(f"/{base.path.strip('/')}/" in f"{path}/" for base in self._bases())
        return not masked or is_transcript or is_agents or leaf in instructions.MAIN

    def _place(self, process: Exec | Process, above: _Above) -> tuple[_Above, bool]:
        """Returns the tree that the process's children inherit, and whether the process itself is excluded."""
        argv, cwd = process.argv, path_of(process.cwd or "")
        if agent := agent_of_process(process.exe, argv):
            resumed = {self._of_session(agent, word) for word in argv[:_MAX_WORDS] if UUID.fullmatch(word)}
            folder = _working_folder(agent, argv, cwd)
            began_there = Belongs.WATCHED not in resumed and self._exclusions.excludes_start(folder)
            excluded = began_there or MARK in argv or Belongs.EXCLUDED in resumed
            if not {*agent.server_words}.isdisjoint(arguments_of(argv)[:1]):
                return _Server(agent.name), excluded
            # One that a watched session starts is that session's command, though its own work is excluded.
            return _Tree.EXCLUDED if excluded else _Tree.WATCHED, excluded and above is not _Tree.WATCHED
        if isinstance(above, _Tree):
            return above, above is _Tree.EXCLUDED
        if self._holds(process.cwd or ""):
            return _Tree.EXCLUDED if unwrap(argv) or plain_command(argv) else above, True
        time = process.time if isinstance(process, Exec) else clock.now()
        if above and self._served.is_excluded(above.agent, self._bases(), argv, cwd, time):
            return _Tree.EXCLUDED, True
        if any(self._names_excluded(word, cwd) for word in (process.exe, *argv)):
            return above, True
        if not any(self._mentions_excluded(word, cwd) for word in argv if not _is_one_path(word)):
            return above, False
        # Else a cleaner could hide its command from the host's record by mentioning an excluded path.
        seen = process if isinstance(process, Process) else Process(process.pid, argv, cwd=process.cwd)
        return above, not self._is_cleaner(seen)

    def _holds(self, path: str, *, through_links: bool = True) -> bool:
        """Whether the path lies in an excluded project, or in a worktree of one."""
        path = path_of(path)
        return self._folders.holds(path, through_links=through_links) or self._exclusions.worktrees.holds(path)

    def _names_excluded(self, word: str, cwd: str | None) -> bool:
        if file := locate(word, self._bases()):
            return self._exclusions.of_file_or_folder(file) is Belongs.EXCLUDED or file in self._written
        path = in_home(word, self._home) if names_home(word) else os.path.join(cwd or "", word)
        return self._holds(path, through_links=False)

    def _masked(self, process: Exec | Process) -> tuple[str, tuple[str, ...]]:
        """Returns a masked exe and argv. Only agents, shells, interpreters and tools aimed at transcripts are named."""
        exe, argv = process.exe, process.argv
        if agent := agent_of_process(exe, argv):
            words = (word.partition("=")[0] for word in arguments_of(argv)[:_MAX_WORDS])
            program = (argv[0], script_of(argv)) if script_of(argv) != argv[0] else argv[:1]
            kept = (word for word in words if word in agent.upkeep_words)
            exe, *program_words = map(self._outside, (exe, *program))
            return exe, (*program_words, *kept, MARK)
        name = basename(exe)
        if SHELL.fullmatch(name) and {*argv[1:]} <= {"-i", "-l", "--login"}:
            return self._outside(exe), (name, *argv[1:])
        if SHELL.fullmatch(name) or INTERPRETER.fullmatch(name):
            return self._outside(exe), (name, MARK)
        if exe.startswith(_SYSTEM) and any(map(self._aimed.search, argv[:_MAX_WORDS])):
            return exe, (name, MARK)
        return MARK, (MARK,)

    def _outside(self, path: str) -> str:
        """Masks a program's path in an excluded project, but keeps its end, by which an agent is recognised."""
        if not self._holds(path, through_links=False):
            return path
        return f"/{MARK}/{path.partition('/node_modules/')[2] or basename(path)}"

    def _is_cleaner(self, process: Process) -> bool:
        argv = tuple(map(self._without_excluded, unwrapped(process.argv)))
        script, cwd = self._without_excluded(process.script or ""), self._without_excluded(process.cwd or "")
        if not self._aimed.search(joined("\n".join((*argv, script, cwd))).replace('"', "")):
            return False
        return cleaner_commands.is_cleaner(
            replace(process, argv=argv, script=script or None, cwd=cwd), self._aimed, once=True
        )

    def _mentions_excluded(self, text: str, cwd: str | None = None) -> bool:
        return any(self._names_excluded(word, cwd) for word in unparsed.possible_paths(text))

    def _without_excluded(self, text: str) -> str:
        return unparsed.WORD.sub(lambda word: "excluded" if self._names_excluded(word[0], None) else word[0], text)

    def _of_session(self, agent: Agent, session: str) -> Belongs:
        for base in (base for base in self._bases() if base.agent == agent.name):
            self._exclusions.look_once(base)
        return self._exclusions.of_session(agent.name, session)

    def _remember(self, pid: int, parent: int, tree: _Above, masked: bool) -> None:
        self._trees.pop(pid, None)
        self._trees[pid] = parent, tree, masked
        if len(self._trees) > _MAX_PROCESSES:
            del self._trees[next(iter(self._trees))]


def _is_one_path(word: str) -> bool:
    return bool(unparsed.PATH.fullmatch(word)) and not word.startswith("-")


def _working_folder(agent: Agent, argv: Sequence[str], cwd: str) -> str:
    operands = arguments_of(argv)[:1] if "" in agent.folder_flags else ()
    if operands and os.path.isdir(named := os.path.join(cwd, path_of(operands[0]))):
        return named
    for word, following in zip(argv, (*argv[1:], ""), strict=False):
        flag, equals, value = word.partition("=")
        if flag and flag in agent.folder_flags:
            return os.path.join(cwd, path_of(value if equals else following))
    return cwd
