"""What Sentinel needs to know about an agent. docs/adding-an-agent.md walks through it.

Everything that these methods are handed was written by the agent, or by whoever controls it.
"""

import glob
import os
import re
import sqlite3
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar, Literal, Protocol

import msgspec

from sentinel.agents import parts
from sentinel.agents.contents import Contents
from sentinel.agents.contents import Memory as Memory
from sentinel.agents.fields import Json, as_object, basename, parse_object
from sentinel.agents.loading import Instructions, OwnMemory, PromptHook
from sentinel.agents.projects import AgentFiles, Project, SharedLine, by_header
from sentinel.agents.witnessing import Reported, Told
from sentinel.model.agent_settings import Values
from sentinel.model.calls import Event, Says
from sentinel.model.clock import parse_time
from sentinel.model.rows import RowSorter, in_one_group
from sentinel.model.session_steps import Read, Step
from sentinel.model.text import plain_json
from sentinel.model.witness import Reporting

SUBAGENT_FOLDER = "subagents"  # in a session's own folder, where Claude Code keeps its subagents' transcripts
_LONGEST_TEXT = 16


@dataclass(frozen=True)
class Retention:
    """Where an agent's retention settings are. Files are listed from the lowest precedence to the highest."""

    keys: tuple[str, ...]  # dotted
    user: str  # in the agent's folder
    project: tuple[str, ...]  # in a project's folder
    managed: tuple[str, ...] = ()  # the machine's, which outrank all others
    drop_ins: tuple[str, ...] = ()  # folders of JSON files that outrank `managed`, in the order of their names
    defaults: tuple[str, ...] = ()  # the machine's, which all others outrank
    trims: bool = False  # the settings also explain a file that was trimmed, not only a deleted one
    flags: tuple[str, ...] = ()  # the options that take settings: JSON, its file, or `key=value`
    variables: tuple[str, str] = ("", "")  # the variables that name other files for `managed` and `defaults`

    def under(self, environ: Mapping[str, str]) -> "Retention":
        managed, defaults = (
            (path[1:],) if (path := environ.get(name, ""))[:1] == "/" else () for name in self.variables
        )
        dropped = (path[1:] for folder in self.drop_ins for path in sorted(glob.glob(f"/{folder}/*.json")))
        return replace(self, managed=managed or (*self.managed, *dropped), defaults=defaults or self.defaults)

    @property
    def words(self) -> list[str]:
        """Returns the keys' last parts. Any text that sets a period or a limit has one of these words."""
        return [word for key in self.keys if (word := key.rpartition(".")[2]) != "enabled"]

    def values(self, name: str, content: bytes) -> Values | None:
        """Returns the retention values in a settings file, or None if it does not parse, as in the middle of a save."""
        try:
            if name.endswith(".toml"):
                document = tomllib.loads(content.decode("utf-8-sig"))
            else:
                document = msgspec.json.decode(plain_json(content))
        except (ValueError, RecursionError):
            return None
        found: Values = {}
        for key in self.keys:
            value: object = document
            for part in key.split("."):
                value = as_object(value).get(part)
            if isinstance(value, int | str) and len(str(value)) <= _LONGEST_TEXT:
                found[key] = value
        return found if content else None


@dataclass(frozen=True)
class Moving:
    """A setting that moves an agent's sessions, and nothing else of its folder."""

    key: str  # dotted
    user: str  # the JSON file in the agent's folder
    project: str  # the JSON file in a project's folder
    flags: tuple[str, ...] = ()  # the options that do the same


def merged_settings(layers: Iterable[Values]) -> Values:
    return {key: value for layer in layers for key, value in layer.items()}


class Role(StrEnum):
    TRANSCRIPT = "transcript"
    OUTPUT = "output"  # written once beside a transcript, such as a long tool result
    HISTORY = "history"  # a list of prompts or sessions, appended to
    MEMORY = "memory"
    STATE = "state"  # rewritten and removed in ordinary use: titles, indexes, locks, temporary files
    UNKNOWN = "unknown"  # it lies among the transcripts, and may be one: see `unknown.py`
    DATABASE = "database"  # never sealed itself: `Agent.export` turns it into transcripts


class Place(msgspec.Struct, frozen=True):
    """What a file is, as far as its name tells."""

    role: Role
    session: str | None = None
    document: bool = False  # one JSON value, which `Agent.split` cuts into records; otherwise a record a line
    text: bool = False  # a document that is plain text, which `Agent.split` is given as a string


class Watched(msgspec.Struct, frozen=True):
    """What the agent's own reports say of the moment of a loss."""

    compacting: bool = False  # it had just announced a compaction of that session
    starting: bool = False  # it was starting or resuming that session
    deleting: bool = False  # it said that it had deleted that session
    # The agent is connected, no call is at work, and none of the last day named its folder or left something running.
    idle: bool = False
    reporter: Sequence[str] = ()  # the arguments of the process that lately reported for that session
    closed: bool = False  # its process had ended that session, or had reported nothing of it lately
    held: bool = False  # an agent still had the file open after it was deleted
    typed: Callable[[], Json] = dict  # the last record in its list of prompts


class Loss(msgspec.Struct, frozen=True):
    """A change that took sealed records out of a file, for the agent to explain if it can."""

    how: Literal["deleted", "truncated", "rewritten"]
    name: str
    place: Place
    age: int  # since it last grew, by Sentinel's own record
    calls: int  # how many tool calls it held
    before: Callable[[], Iterator[bytes]]  # its records, then and now
    after: Callable[[], Iterator[bytes]]
    lost: Sequence[bytes]  # the records that differ; both are empty for a deletion
    added: Sequence[bytes]
    calls_kept: bool  # every call and outcome that it held still reads the same
    by_agent: bool  # the host saw this agent's own process make the change
    commands: Sequence[Sequence[str]]  # that process's argv; failing that, those of this agent that were running
    time: int = 0  # when the change was seen; 0 if that is not known
    masked: Callable[[], tuple[int, int]] = lambda: (0, 0)  # the bytes of excluded projects' lines, then and now
    settings: Mapping[str, object] = {}  # the values of the agent's `Retention.keys`
    newer: Callable[[], int] | None = None  # how many transcripts in its folder grew later, if that is known
    watched: Watched = Watched()


class StepReader(Protocol):
    """Turns the records of one transcript, given in order, into steps."""

    def read(self, row: Json, time: int) -> Iterable[Step]: ...


class Agent:
    name: ClassVar[str]
    title: ClassVar[str]
    folder: ClassVar[str]  # relative to the home
    variable: ClassVar[str | None] = None  # the environment variable that moves the folder
    variable_is_parent: ClassVar[bool] = False  # the variable names the folder's parent
    other_folders: ClassVar[tuple[str, ...]] = ()  # below the home too, and watched only once they exist
    moving: ClassVar[Moving | None] = None
    known_housekeeping: ClassVar[bool] = True  # if not, a loss is `info` unless a call or a cleaner is tied to it
    may_roam: ClassVar[bool] = False  # `project_of` may answer that a session `roams`
    watched: ClassVar[tuple[str, ...]]  # the files and folders in it that may hold something to seal
    side_folders: ClassVar[tuple[str, ...]] = ()  # globs for the folders among those that hold nothing to seal
    session_names: ClassVar[tuple[str, ...]] = ()  # globs for its transcripts and their folders, apart from ids
    program: ClassVar[str | None] = None  # the command that starts it
    wrapper_programs: ClassVar[tuple[str, ...]] = ()  # programs between a call's shell and the command
    reconciled: ClassVar[bool] = False  # `unwrap` knows its shell well enough to accuse its calls
    reports_deletions: ClassVar[bool] = False  # its process says so after it has deleted a session
    witnessed: ClassVar[bool] = False  # it has `read_report` and `tell`
    unreported_tools: ClassVar[tuple[str, ...]] = ()  # tools that it may call by itself, with no report
    writing_seconds: ClassVar[int] = 0  # how long after the end of a turn its records may still be unwritten
    alters_commands: ClassVar[bool] = False  # it or its plugins may change or redirect a command, and not record that
    plain_shell: ClassVar[bool] = True  # a bare `bash -c COMMAND` that it starts can confirm a call
    substitutes: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # the programs that it runs in the place of others
    unrecorded_flags: ClassVar[tuple[str, ...]] = ()  # the options with which it keeps no transcript
    shared_files: ClassVar[tuple[str, ...]] = ()  # files to which all projects write lines
    folder_flags: ClassVar[tuple[str, ...]] = ()  # the options that name the folder to work in; "" is its operand
    server_words: ClassVar[tuple[str, ...]] = ()  # the subcommands with which one process serves any project
    upkeep_words: ClassVar[tuple[str, ...]] = ()  # the arguments that `explain` and `is_helper` go by
    hook_files: ClassVar[tuple[str, ...]] = ()  # settings in its folder, or in a project's, that may hold hooks
    settings_files: ClassVar[tuple[str, ...]] = ()  # its settings that may switch its recording off
    shell_snapshots: ClassVar[tuple[str, ...]] = ()  # its folders of scripts that each call's shell reads first
    startup_variables: ClassVar[tuple[str, ...]] = ()  # the variables that name such a script
    short_id_length: ClassVar[int] = 0  # where a transcript's name holds only so much of its session's id
    worktrees: ClassVar[str | None] = None  # a project's folder in which it makes Git working trees
    instructions: ClassVar[Instructions] = Instructions()
    own_memory: ClassVar[OwnMemory | None] = None
    prompt_hook: ClassVar[PromptHook | None] = None
    reporting: ClassVar[Reporting] = Reporting()  # what the receivers need to know of its reports
    teaches: ClassVar[bool] = False  # `interpret` gives steps, so its sessions can teach skills
    stated_folder: ClassVar[re.Pattern[bytes]] = re.compile(  # finds the working folder, as the text of a JSON string
        rb'"(?:cwd|directory)"\s{0,4}:\s{0,4}"(/(?:[^"\\]|\\.){0,4096})"'
    )
    sole_writer: ClassVar[bool] = True  # only what `is_process` recognises writes its transcripts
    retention: ClassVar[Retention | None] = None  # the settings on which `explain` rests an expiry

    def moved_folders(self, environ: Mapping[str, str]) -> list[str]:
        """Returns the paths to which the environment moves the agent's folder."""
        value = environ.get(self.variable or "")
        if value and self.variable_is_parent:
            return [f"{value.rstrip('/')}/{basename(self.folder)}"]
        return [value] if value else []

    def session_folders(self, environ: Mapping[str, str]) -> list[str]:
        """Returns the folders to which the environment moves only the agent's sessions."""
        return []

    def possible_folders(self, environ: Mapping[str, str]) -> list[str]:
        """Where the environment would put `other_folders`."""
        return []

    def settings_folders(self, folder: str) -> tuple[str, ...]:
        """Returns the folders whose settings govern the sessions in `folder`, lowest precedence first."""
        return (folder,)

    def is_own_folder(self, path: str) -> bool:
        """Whether the agent reads settings in `path`, and so can be connected. Some folders hold only sessions."""
        if self.moving and not path.endswith(f"/{self.folder}"):
            return os.path.exists(f"{path}/{self.moving.user}")
        return path in self.settings_folders(path)

    def place(self, name: str) -> Place | None:
        """Classify a path below the folder. None: it is not to be sealed."""
        raise NotImplementedError

    def interpret(self, row: Json, out: Contents) -> None:
        """Tells `out` all that one record holds. `read`, `converse` and `step_reader` follow from it."""
        message = as_object(row.get("message")) or row
        out.message(message.get("role", row.get("role")), message.get("content", message.get("parts")))

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        """The events of one record. `memory` starts empty for each file, and must stay small and fit for JSON.

        Raises msgspec.DecodeError, UnicodeError or RecursionError for bytes that are not JSON, before it yields
        anything or changes `memory`.
        """
        self.interpret(parse_object(record), out := Contents(memory))
        return out.events

    def converse(self, record: Json, memory: Memory) -> Iterable[parts.Part]:
        """Returns a record's readable parts. A call that only `read` finds is shown as well."""
        self.interpret(record, out := Contents(memory, "words"))
        if not out.parts and out.is_unread:
            out.say(Says.CONTEXT, parts.plain(record))
        return parts.with_calls(out.parts, out.events)

    def read_report(self, payload: Json) -> Reported | None:
        """What the agent's process said through a hook or an export. None for an event of no use."""
        return None

    def tell(self, record: Json, /) -> Iterable[Told]:
        """The inputs and results in a record, worded as `read_report` gives them."""
        return ()

    def is_embedded(self, argv: Sequence[str]) -> bool:
        """Whether a program runs the agent through an SDK, without the user's settings and hooks."""
        return False

    def reports_verbatim(self, tool: str) -> bool:
        """Whether the agent is known to report that tool's results just as it records them."""
        return True

    def step_reader(self, session: str) -> StepReader:
        """For an agent that `teaches`: what a session was told, read, changed and ran."""
        return _Steps(self, {"session": session})

    def is_subagents(self, name: str, session: str) -> bool:
        """Whether that transcript of the session is a subagent's."""
        return f"/{session}/" in name

    def is_abridged(self, name: str) -> bool:
        """Whether that transcript is a short form of another transcript of the same session."""
        return False

    def reader_of(self, name: str) -> "Agent":
        """Returns the agent object that reads this file. Some agents need the file's name to read its records."""
        return self

    def time_of(self, record: Json, /) -> int | None:
        """When a record was written, which tells when its session was last active."""
        return parse_time(record.get("timestamp"))

    def split(self, document: Any) -> Iterable[Any]:
        """The records of a decoded `Place.document`."""
        return [document]

    def export(self, database: sqlite3.Connection) -> Iterator[tuple[str, Iterable[bytes]]]:
        """For each session in a private excerpt of a `Role.DATABASE` file: a file name, and its lines."""
        raise NotImplementedError

    def sort_rows(self, table: str, columns: Sequence[str]) -> RowSorter | None:
        """Returns the function that groups a table's rows, as by session. Only changed groups are exported."""
        return in_one_group(table, columns)

    def moved_databases(self, environ: Mapping[str, str]) -> list[str]:
        """The paths of `Role.DATABASE` files that the environment names."""
        return []

    def reaches(self, name: str) -> bool:
        """Whether a name beside those in `watched` is a database or a transcript too, or lies in one."""
        return False

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        """An id that the record keeps when it is edited, if it has one, and a few words on what it is."""
        identity = record.get("uuid") or record.get("id")
        return identity if isinstance(identity, str) else None, str(record.get("type", "record"))

    def project_of(self, name: str, files: AgentFiles) -> Project:
        """Returns what is known of a file's project. It is called only if some project is excluded."""
        return by_header(files, name)

    def shared_line(self, record: Json) -> SharedLine:
        """Returns the session and project of a record in one of the `shared_files`."""
        return SharedLine()

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        """Whether this is the agent itself, rather than a tool that shares its binary.

        Unless `exe` is Node or Bun, `exe` alone must identify the agent: `argv` can only rule it out.
        """
        return False

    def is_editor(self, exe: str) -> bool:
        """Whether this program runs the agent's hooks, though what runs beneath it need not be the agent's doing."""
        return False

    def may_be_process(self, exe: str, argv: Sequence[str]) -> bool:
        """For an agent with no `is_process`: whether this may be the agent, though another agent started it."""
        return False

    def unwrap(self, argv: Sequence[str]) -> str | None:
        """The command, if these are the arguments of the shell that the agent starts for a call."""
        return None

    def keeps_no_transcript(self, argv: Sequence[str]) -> bool:
        return any(flag in argv for flag in self.unrecorded_flags)

    def as_run(self, command: str) -> str:
        """The command as `unwrap` will give it, where the agent changes it on the way."""
        return command

    def runs_in_process(self, command: str) -> bool:
        """Whether the agent carries out this shell command itself."""
        return False

    def is_own_work(self, argv: Sequence[str]) -> bool:
        """Whether this shell, though it looks like a call's, serves the agent's own housekeeping."""
        return False

    def is_helper(self, argv: Sequence[str]) -> bool:
        """Whether this process is a part of the agent that started it, and no second agent."""
        return False

    def explain(self, loss: Loss) -> str | None:
        """Name the housekeeping that accounts for the loss, on evidence that a shell cannot cheaply fake.

        The text completes "Explained by …". Losses that share it and come together are one finding.
        """
        return None

    def resembles(self, loss: Loss) -> str | None:
        """Name the housekeeping whose exact shape a cut or rewrite has, when nothing shows who made it."""
        return self.explain(msgspec.structs.replace(loss, by_agent=True))


@dataclass(frozen=True)
class _Steps:
    agent: Agent
    memory: Memory

    def read(self, row: Json, time: int) -> Iterable[Step]:
        self.agent.interpret(row, out := Contents(self.memory, "steps", time))
        return out.steps or (
            [Read(time, "a record that was not understood", parts.plain(row))] if out.is_unread else []
        )
