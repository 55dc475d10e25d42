"""Reads a thread's history as a conversation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from sentinel.agents import framing
from sentinel.agents.base import Agent, Memory, Role
from sentinel.agents.evidence import rows
from sentinel.agents.parts import Part
from sentinel.index.calls import is_unique
from sentinel.index.threads import Held, Thread
from sentinel.model.calls import Call
from sentinel.model.clock import parse_time, rfc3339
from sentinel.model.story import Cause, Fate, Says, Turn
from sentinel.model.text import to_text
from sentinel.model.views import CallView


@dataclass(frozen=True, slots=True)
class Spoken:
    label: str
    time: int | None
    parts: list[Part]


class Speech:
    """Reads the records of one file, which must come in their order."""

    def __init__(self, agent: Agent, role: Role) -> None:
        self._agent, self._parsed = agent, role in (Role.TRANSCRIPT, Role.HISTORY)
        self._events: Memory = {}
        self._words: Memory = {}

    def of(self, record: framing.Record) -> Spoken:
        if isinstance(record, framing.Unparsed):
            return Spoken("text", None, [Part(Says.RECORD, f"[{record}]")])
        found = list(filter(None, rows([record]))) if self._parsed else []
        if not found:
            return Spoken("text", None, [Part(Says.RECORD, to_text(record.strip(b"\0")) or "[NUL bytes]")])
        calls = [each for each in framing.read(record, self._agent, self._events)[0] if isinstance(each, Call)]
        try:
            label = self._agent.describe(found[0])[1]
            parts = [part for row in found for part in self._agent.converse(row, self._words)]
        except Exception:  # A record that defeats its reader is shown as it was written.
            label, parts = "record", [Part(Says.RECORD, to_text(record))]
        return Spoken(label, parse_time(found[0].get("timestamp")), _with_calls(parts, calls))


def _with_calls(parts: list[Part], calls: list[Call]) -> list[Part]:
    """A shell call says its command, as it was judged. Some agents give a call no id, so those go by their order."""
    told = {part.call for part in parts if part.says is Says.CALL}
    untold = [call for call in calls if call.id not in told]
    by_id = {call.id: call for call in calls}
    merged = []
    for part in parts:
        if part.says is Says.CALL and (call := by_id.get(part.call or "") or (untold.pop(0) if untold else None)):
            merged.append(replace(part, text=call.command or part.text, call=call.id, tool=call.tool))
        else:
            merged.append(part)
    extra = [Part(Says.CALL, call.command or "", call.id, call.tool, echo=True) for call in untold]
    return [*extra, *merged]


def turns(
    thread: Thread, calls: Iterable[CallView], withdrawn: Mapping[str, Cause], *, everything: bool
) -> Iterator[Turn]:
    """`everything` adds the records that say nothing. One with a fate is always there."""
    file = thread.file
    speech, repeats = Speech(file.agent, file.place.role), _Repeats()
    judged: defaultdict[str | None, list[CallView]] = defaultdict(list)
    for view in calls:
        judged[view.id].append(view)
    for held in thread.history():
        spoken = speech.of(held.record)
        parts = [part for part in spoken.parts if repeats.is_new(part, held)]
        if not parts and (everything or held.fate):
            parts = [Part(Says.RECORD, spoken.label)]
        for part in parts:
            call, time = _judged(part, judged.get(part.call, ())), part.time or spoken.time
            hidden = None if held.fate else withdrawn.get(part.call or "")
            yield Turn(
                session=file.session,
                agent=file.history.location.agent,
                path=file.path,
                generation=held.version.generation or 0,
                line=held.line,
                time=None if time is None else rfc3339(time),
                kind=part.says,
                text=part.text,
                tool=part.tool,
                call=part.call,
                verdict=call.verdict if call else None,
                reason=call.reason if call else None,
                fate=Fate.REMOVED if hidden else held.fate,
                cause=hidden or held.cause,
            )


def _judged(part: Part, same_id: Iterable[CallView]) -> CallView | None:
    """One id can be recorded with two commands, and each has its own verdict."""
    if part.says is not Says.CALL:
        return None
    return next((each for each in same_id if each.command is None or part.text.startswith(each.command)), None)


class _Repeats:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._announced: set[str | None] = set()

    def is_new(self, part: Part, held: Held) -> bool:
        if part.says is Says.CALL and not part.echo:
            self._announced.add(part.call)
        if part.echo and part.says is Says.RESULT and part.call in self._announced:
            return False
        # Some local models number their calls from 0 in every turn, so such an id tells no repeat.
        if not (identity := part.call if part.call and is_unique(part.call) else part.message):
            return True
        key = hash((identity, part.says, part.text, part.tool))
        new = key not in self._seen or held.fate is Fate.REPLACEMENT
        self._seen.add(key)
        return new
