"""The types for comparing an agent's live report of a call with the same call in its transcript."""

import re
from enum import StrEnum
from hashlib import sha256

import msgspec

from sentinel.agents.fields import Json


class Signal(StrEnum):
    """What a report says of its session."""

    START = "start"
    PROMPT = "prompt"
    CALL = "call"
    IDLE = "idle"  # the turn is over
    END = "end"
    COMPACTION = "compaction"
    DELETION = "deletion"  # the agent has deleted it
    SETTINGS = "settings"  # the settings changed, so this may be the last report


class ReportedCall(msgspec.Struct, frozen=True):
    """A call that is about to run or, if it has `ended`, its result."""

    id: str | None  # None, from an agent whose reports give none
    tool: str
    input: object  # None if it is not told
    command: str | None = None
    ended: bool = False
    output: str | None = None  # None unless it is text
    printed: str | None = None  # `output` without the agent's words around it, for a command that has ended
    statuses: tuple[int, ...] = ()
    optional: bool = False  # an honest transcript may lack it
    scripted: bool = False  # a script made it, so its transcript may know it by its command alone
    detached: bool = False  # it goes on running after its result


class Reported(msgspec.Struct, frozen=True):
    signal: Signal
    calls: tuple[ReportedCall, ...] = ()
    time: int | None = None  # of a report that comes late
    about: str | None = None  # the session that it tells of, if that is not the sender's own
    unawaited: bool = False  # the agent went on while this was being sent
    persona: str = ""  # the kind of agent that sent it. The agent's own helpers have that of their session
    aside: bool = False  # it comes from a subagent or a helper


class Part(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    PRINTED = "printed"
    BODY = "body"  # what a command printed, within `OUTPUT`. It is compared only with a piped hook's report
    TURN_END = "turn-end"  # belongs to no call; only for an agent whose reports have no `Signal.IDLE`


class Told(msgspec.Struct, frozen=True):
    """One part of a call as a record has it, in the form that a report gives."""

    call: str
    part: Part
    texts: tuple[str, ...] = ()  # the whole, or the beginning and the end of an output that was cut
    loose: bool = False  # the agent may word it otherwise than in its report, so a difference accuses nobody


class Telling(msgspec.Struct, frozen=True):
    """The fingerprint of a `Told`, which the index keeps in place of the text."""

    call: str
    part: Part
    fingerprint: str
    loose: bool
    time: int | None


def fingerprint(*texts: str) -> str:
    return " ".join(f"{len(text)}:{sha256(text.encode(errors='replace')).hexdigest()[:24]}" for text in texts)


def canonical(given: object) -> str:
    """Returns a call's input as text that does not depend on the order of its keys."""
    return given if isinstance(given, str) else msgspec.json.encode(given, order="sorted").decode()


def ends_of(text: str, gap: re.Pattern[str]) -> tuple[str, ...]:
    """Returns the start and end of an output whose middle the agent cut. The output may itself contain `gap`."""
    if not (marks := list(gap.finditer(text))):
        return (text,)
    # JavaScript can cut a character in two, and each half is read as U+FFFD.
    return text[: marks[0].start()].removesuffix("\ufffd"), text[marks[-1].end() :].removeprefix("\ufffd")


def signal_of(payload: Json, signals: dict[str, Signal]) -> Reported | None:
    """Reads the report of a hook event that is not about a call."""
    signal = signals.get(str(payload.get("hook_event_name")))
    return Reported(signal) if signal else None
