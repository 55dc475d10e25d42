"""What agents' own processes reported of their calls, and how far that account is complete."""

import hashlib
from typing import Any, Literal

import msgspec

from sentinel.model.entries import STREAM_ID_SIZE
from sentinel.model.host import Process

# `plugin` is code that runs in the agent's process, and writes to the hooks' socket itself.
Channel = Literal["hook", "plugin", "otlp"]
Loss = Literal["size", "rate", "garbled", "flood", "late", "unchecked", "cut off", "unplaced"]
CUT = "…[cut by Sentinel]…"  # stands for the middle of a text, in a report that would not fit an entry
PIPED = "its hook reads a pipe, so a tool's shell could have sent the same"


class Report(msgspec.Struct, frozen=True, omit_defaults=True, tag="report"):
    """One event, as the agent's process gave it. It is sealed in its session's own stream."""

    time: int  # when it arrived
    agent: str
    channel: Channel
    session: str
    sender: Process  # `pid` and `started` identify it. An argument that may be a prompt is left out.
    payload: dict[str, Any]  # a hook's input, or a log record's attributes by their names
    nested: bool = False  # an agent started the sender
    doubt: str = ""  # why it may be an imitation. It then witnesses nothing.
    cut: bool = False  # some text in the payload has `CUT` in the place of its middle


class Listening(msgspec.Struct, frozen=True, tag="listening"):
    """From `time` on, the daemon receives reports on these channels and no others, until its run ends."""

    time: int
    channels: tuple[Channel, ...]


class Lost(msgspec.Struct, frozen=True, omit_defaults=True, tag="lost"):
    """Reports that may have been real were not sealed, so a call of that time may lack its own."""

    time: int
    until: int
    channel: Channel
    why: Loss
    count: int = 1
    agent: str | None = None  # with `sender`, whose they were. None: anybody's.
    sender: Process | None = None


class Refused(msgspec.Struct, frozen=True, omit_defaults=True, tag="refused"):
    """A report came from a process that is no agent, or not that session's. It leaves no gap in coverage."""

    time: int
    until: int
    channel: Channel
    why: str  # completes "A report was refused, because …"
    count: int = 1
    sender: Process | None = None  # the first of them, without its arguments


class Configured(msgspec.Struct, frozen=True, omit_defaults=True, tag="configured"):
    """Whether an agent's settings hold the witness. It is sealed at a daemon's start, and then at each change."""

    time: int
    agent: str
    base: str  # the agent's folder, as `Base.path` names it
    state: str  # `connected`, `disabled`, `absent` or `unreadable`
    channel: str = ""
    why: str = ""
    since: int = 0  # when this run last saw the state before it


class Gone(msgspec.Struct, frozen=True, omit_defaults=True, tag="gone"):
    """The agents that have reported in this run and now have no process. It is sealed whenever that changes."""

    time: int
    agents: tuple[str, ...]
    unhooked: tuple[str, ...] = ()  # those with a process that is not expected to report, as in a container


WitnessRecord = Report | Listening | Lost | Refused | Configured | Gone
decode_witness_record = msgspec.json.Decoder(WitnessRecord).decode


def stream_of(session: str) -> bytes:
    """Returns the stream id of a session's reports, which identifies the session even after their erasure."""
    return hashlib.sha256(b"witness\0" + session.encode()).digest()[:STREAM_ID_SIZE]


class Reporting(msgspec.Struct, frozen=True):
    """What the receivers need to know of one agent's reports."""

    session: str = "session_id"  # the key of a hook's or a plugin's payload that names the session
    folder: str = "cwd"  # and the working folder
    parent: str = ""  # and, where a subagent reports under an id of its own, the one that started it
    last_event: tuple[str, str] = ("hook_event_name", "SessionEnd")  # with which a process gives up a session
    piped: bool = False  # its hooks read a pipe, whose writer the kernel does not name
    tools_apart: bool = False  # with `piped`: each tool gets a process session of its own, and its hooks do not
    piped_tools: frozenset[str] = frozenset()  # with `piped`: the tools of which its hooks report every call
    silent_in: str = ""  # where it runs no hooks whatever its settings say, for the message on a silent session
    in_process: bool = False  # a plugin reports for it
    exported_session: str = ""  # the attribute of its OTLP log records that names the session
    exported: dict[str, tuple[str, ...]] = {}  # by `event.name`, the attributes that are sealed. All else is dropped.
