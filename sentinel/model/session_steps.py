"""What a session was told, read, changed and ran, in words that fit every agent. Skills are learned from these."""

import msgspec

HOOK = "a hook's output"  # as an `Instructed.name`


class Opened(msgspec.Struct, frozen=True):
    """Where a session works, and where it came from. If this is recorded more than once, the first value wins."""

    time: int
    cwd: str | None = None
    remote: str | None = None
    parent: str | None = None  # the session that it was forked from, or is a subagent of; empty if that has no name
    unrecorded: str | None = None  # the agent and version, if that does not record the instructions which it loads


class Asked(msgspec.Struct, frozen=True):
    time: int
    text: str


class Instructed(msgspec.Struct, frozen=True):
    """Text that reached the model as standing instructions, whatever role its record has."""

    time: int
    name: str  # a path, where the record gives one
    text: str


class Read(msgspec.Struct, frozen=True):
    """Text that reached the model and is neither a prompt nor a standing instruction."""

    time: int
    origin: str
    text: str
    line: int | None = None  # set if `origin` is a file, of which this is the text from that line on


class Hunk(msgspec.Struct, frozen=True):
    start: int  # counts from 0, in the file as the earlier hunks of the edit have left it
    old: tuple[str, ...]
    new: tuple[str, ...]


class Swap(msgspec.Struct, frozen=True):
    old: str
    new: str
    everywhere: bool = False
    whole_lines: bool = False


class Edited(msgspec.Struct, frozen=True):
    """A change that succeeded. With neither `after`, `hunks` nor `swaps`, the record does not say what changed."""

    time: int
    call: str
    path: str
    before: str | None = None  # the whole file; empty if there was none
    after: str | None = None
    hunks: tuple[Hunk, ...] = ()
    swaps: tuple[Swap, ...] = ()


class Ran(msgspec.Struct, frozen=True):
    time: int
    call: str
    command: str
    cwd: str | None
    status: int | None  # None unless it ended, as recorded, with a known status
    output: str
    began: int | None = None  # set where edits can be made while it runs
    diffed: bool = False  # what it changed in the project is told by edits with the same `call`


Step = Opened | Asked | Instructed | Read | Edited | Ran
