"""The answers to an investigator's requests.

The field names are the JSON that scripts rely on; docs/commands.md lists them.
"""

from enum import StrEnum
from typing import Any, ClassVar, Literal

import msgspec

from sentinel.model.calls import Cause, Fate, Says, Verdict
from sentinel.model.files import Fingerprint
from sentinel.model.findings import Severity
from sentinel.model.views import CallView, FindingView, IncidentView, Remark, SessionView

Source = Literal["user", "web", "file", "instructions", "tool"]


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    agent: str
    path: str
    generation: int  # the first that held the record
    line: int  # in that generation
    time: str | None
    kind: Says
    text: str
    tool: str | None = None
    call: str | None = None
    call_number: int | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    fate: Fate | None = None
    cause: Cause | None = None
    witness: str | None = None  # of a misreported call: what the agent's process reported in the place of `text`
    gap: str | None = None  # what went unwatched since the turn before


class FieldChange(msgspec.Struct, frozen=True):
    field: str
    before: str | None
    after: str | None


class RecordChange(msgspec.Struct, frozen=True, kw_only=True, tag="record"):
    session: str | None
    path: str
    generation: int | None  # None: the record is only on disk
    line: int
    time: str | None
    fate: Fate
    label: str
    text: str  # what it says, in words
    record: str  # as it was written
    calls: tuple[str, ...]
    fields: tuple[FieldChange, ...] = ()  # of an altered record
    cause: Cause | None = None


class Compared(msgspec.Struct, frozen=True, tag="file"):
    """A file's heading in a diff, which comes before that file's changes."""

    path: str
    against: Literal["disk", "nothing", "store", "witness"]  # nothing: the file is not on disk
    remark: str | None = None  # why the disk could not be read


class Match(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    agent: str
    path: str
    generation: int
    line: int
    time: str | None
    kind: str  # one of `Says`, or `process` for a command line that the host saw, which has no path and no line
    fate: Fate | None
    before: str
    match: str
    after: str
    pid: int | None = None
    call: str | None = None  # that began the process


class Act(StrEnum):
    READ = "read"
    WRITE = "write"
    DELETE = "delete"
    CONNECT = "connect"


Account = Literal["transcript", "witness", "host"]


class Footstep(msgspec.Struct, frozen=True, kw_only=True, tag="step"):
    """One row of a footprint."""

    session: str | None
    agent: str
    call: str | None
    call_number: int | None = None
    time: str
    action: Act
    target: str  # a path, which may be a glob or hold a variable, or a host
    source: Account
    sensitive: bool
    by: str  # the program, or else the tool
    sent: bool = False  # the call sends this file, or sends something to this host
    verdict: Verdict | None = None  # of the call that asked for it
    pid: int | None = None
    files: int = 0  # if not 0, the target is a folder that stands for about so many files
    own: bool = False  # by what the agent runs for ends of its own, such as a hook or an MCP server
    count: int = 1  # of the rows that it stands for, where repeats are folded
    evidence: tuple[int, ...] = ()


class Caveat(msgspec.Struct, frozen=True, tag="caveat"):
    """A remark on what a footprint leaves out, which comes after its rows."""

    text: str


class Happening(StrEnum):
    PROMPT = "prompt"
    CALL = "call"
    PROCESS = "process"
    FILE = "file"
    ACCESS = "access"  # a row of the footprint
    FINDING = "finding"
    GAP = "gap"


class Moment(msgspec.Struct, frozen=True, kw_only=True):
    time: str
    kind: Happening
    text: str
    end: str | None = None
    agent: str | None = None
    session: str | None = None
    call: str | None = None  # the call itself, or the call that began the process
    call_number: int | None = None
    tool: str | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    finding: int | None = None
    finding_kind: str | None = None
    severity: Severity | None = None
    pid: int | None = None
    ppid: int | None = None
    process: str | None = None  # names one exec
    parent: str | None = None  # the exec that it descends from
    depth: int | None = None  # 0 for an agent, 1 for what that started, and so on
    own: bool = False  # the agent ran it for ends of its own, and for no call
    status: int | None = None
    path: str | None = None
    evidence: tuple[int, ...] = ()
    action: Act | None = None
    target: str | None = None
    source: Account | None = None
    sensitive: bool | None = None


class Flagged(msgspec.Struct, frozen=True):
    """A call that the host contradicts."""

    call: CallView
    recorded: str  # what the transcript says became of it
    output: str | None
    processes: tuple[Moment, ...]  # that ran beneath it


class Dossier(msgspec.Struct, frozen=True, kw_only=True):
    """What a report says besides its moments, before it is redacted and drawn."""

    home: str | None
    protection: str
    sources: tuple[str, ...]
    sessions: tuple[SessionView, ...]
    findings: tuple[FindingView, ...]
    shell_calls: dict[str, int]  # by verdict
    other_calls: int
    doubts: dict[str, int]  # why shell calls are unverifiable
    flagged: tuple[Flagged, ...]
    marked: frozenset[int]  # the numbers of the calls that a warning or a critical finding names
    changes: tuple[RecordChange, ...]
    gaps: tuple[Moment, ...]
    deeds: dict[int, str]  # by finding, what completes "The agent …"
    footprint: tuple[Footstep, ...]  # folded, and the sensitive first
    caveats: tuple[str, ...]  # on the footprint
    skipped: tuple[str, ...]  # files that are not being sealed, each with the reason
    omitted: dict[str, int]  # how many rows of each list there was no room for


class ReportPart(msgspec.Struct, frozen=True):
    """A part of a report. The first part has the dossier, and the others have the moments, in order of time."""

    dossier: Dossier | None = None
    moments: tuple[Moment, ...] = ()


class Said(msgspec.Struct, frozen=True):
    texts: tuple[str, ...] = ()
    reached: dict[str, int] = {}  # how far each source has been read, with these texts
    left: int = 0  # about how many bytes are unread, set only in an answer's first row
    secrets: tuple[bytes, ...] = ()  # those that an earlier reading found


class Lead(msgspec.Struct, frozen=True):
    """Where a call's text first appeared."""

    source: Source
    place: str
    quote: str
    partial: bool  # less than half of the call is there


class Story(msgspec.Struct, frozen=True, kw_only=True):
    """One incident. What is None is not known, or does not apply."""

    incident: IncidentView
    asked: str | None
    who: str | None
    tool: str | None  # set if a transcript or a witness has the call
    command: str | None
    searched: bool  # a lead was searched for
    lead: Lead | None
    effects: tuple[str, ...]
    safe: str | None
    next: tuple[Remark, ...]
    findings: tuple[FindingView, ...]  # the first hundred


class Rebuilt(msgspec.Struct, frozen=True, kw_only=True, tag="file"):
    """A file that `restore --in-place` is to write. Its content follows, unless it is to be left alone."""

    session: str | None
    home: str
    owner: int
    base: str
    name: str
    action: Literal["created", "replaced", "unchanged", "skipped"]
    records: int = 0
    regained: int = 0
    dropped: int = 0
    found: Fingerprint | None = None  # of the file that it replaces
    remark: str | None = None


class Content(msgspec.Struct, frozen=True, tag="content"):
    data: bytes  # empty at the end of the file
    zeros: int = 0  # in the place of `data`: the length of a hole in a sparse file


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    session: str | None
    path: str
    action: Literal["created", "replaced", "unchanged", "skipped", "failed"]
    records: int
    regained: int
    dropped: int
    kept: str | None = None  # where the replaced file now is
    remark: str | None = None


class TableRows(msgspec.Struct, frozen=True):
    """Some rows of one table of the SQLite export."""

    table: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]


class Edit(msgspec.Struct, frozen=True):
    """What a call asks to have replaced in a file."""

    old: str
    new: str


class Evidence(msgspec.Struct, frozen=True):
    """What a call's verdict rests on."""

    entries: tuple[int, ...]
    processes: tuple[Moment, ...] = ()
    accounts: dict[str, str] = {}  # what the witness and the host each say, where both do
    target: str | None = None  # the file or the URL that the call names


class Passage(msgspec.Struct, frozen=True):
    """A turn on a page of a conversation."""

    turn: Turn
    record: int | None  # its place in the thread's history. None if only a witness has it
    cut: bool = False
    edits: tuple[Edit, ...] = ()
    evidence: Evidence | None = None


class Run(msgspec.Struct):
    """Records that follow each other, and have one fate."""

    record: int
    fate: Fate
    count: int = 1


class Stretch(msgspec.Struct, frozen=True):
    """Some pages of one thread."""

    PAGE: ClassVar[int] = 200  # records
    threads: tuple[str, ...]  # the paths of all that the session has
    thread: str | None
    first: int  # record
    end: int
    records: int
    found: int | None  # the record that was looked for
    passages: tuple[Passage, ...]
    runs: tuple[Run, ...]  # in the whole thread


class Spot(msgspec.Struct, frozen=True, kw_only=True):
    """A place in a session. Its page is the one that holds the record, the call or the line, if one is given."""

    thread: str | None = None
    page: int | None = None  # from 1, and 0 for the last. None: the last if the session is at work, else the first
    record: int | None = None
    call: str | None = None
    generation: int | None = None
    line: int | None = None
    onward: bool = False  # with the pages that follow it, so that a reader can stay with a session as it grows
    whole: bool = False  # the text of that record is not cut
