"""The one way through a transcript: `framing` cuts it into records, and a `Reader` asks its agent what each means.

Damage, erased bytes and a parser that fails are dealt with here, alike for every agent and every use.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sentinel.agents.base import Agent, Memory, Role
from sentinel.agents.evidence import rows
from sentinel.agents.fields import Json
from sentinel.agents.framing import NOT_JSON, Erased, Record, Unparsed
from sentinel.agents.parts import Part, with_calls
from sentinel.agents.salvage import salvage
from sentinel.agents.witnessing import Telling, fingerprint
from sentinel.model.calls import Call, Event, Says
from sentinel.model.clock import parse_time
from sentinel.model.session_steps import Step
from sentinel.model.text import to_text


class Unreadable(Exception):
    """A part of the transcript cannot be read, so what the session read and changed is not known."""


@dataclass(frozen=True, slots=True)
class Spoken:
    label: str
    time: int | None
    parts: list[Part]


class Reader:
    """Reads each record of one file once, in order. Given a `memory`, it resumes where another reader stopped."""

    def __init__(self, agent: Agent, memory: Memory | None = None) -> None:
        self._agent = agent
        self._memory: Memory = {} if memory is None else memory
        self._words: Memory = {}
        self._reads_apart = type(agent).read is not Agent.read or type(agent).converse is not Agent.converse

    def events(self, record: Record) -> tuple[list[Event], str | None]:
        """Returns the events of every intact record in a line, and what was wrong with the line, if anything."""
        if isinstance(record, Unparsed):
            return [], None if isinstance(record, Erased) else record
        try:
            try:
                return list(self._agent.read(record, self._memory)), None
            except NOT_JSON:
                found, problem = salvage(record)
                return [event for each in found for event in self._agent.read(each, self._memory)], problem
        except Exception as error:  # One record that defeats a parser must not hide the records after it.
            return [], f"a record that the parser failed on ({type(error).__name__})"

    def tellings(self, record: Record) -> list[Telling]:
        """Returns the fingerprints of the call inputs and results in a record."""
        try:
            return [
                Telling(told.call, told.part, fingerprint(*told.texts), told.loose, parse_time(row.get("timestamp")))
                for row in (objects_in(record) if self._agent.witnessed else ())
                for told in self._agent.tell(row)
            ]
        except Exception:  # Its calls then have nothing to be compared by, and are unverifiable.
            return []

    def calls(self, record: Record) -> list[Call]:
        return [event for event in self.events(record)[0] if isinstance(event, Call)]

    def spoken(self, record: Record) -> Spoken:
        """Returns a record's readable parts, linked to the calls that `events` finds."""
        if not (found := objects_in(record)):
            return verbatim(record)
        events = self.events(record)[0] if self._reads_apart else []
        try:
            label = self._agent.describe(found[0])[1]
            parts = [part for row in found for part in self._agent.converse(row, self._words)]
        except Exception:  # A record that defeats its reader is shown as it was written.
            label, parts = "record", verbatim(record).parts
        return Spoken(label, parse_time(found[0].get("timestamp")), with_calls(parts, events))

    def steps(self, session: str, records: Iterable[Record]) -> Iterator[Step]:
        """Yields the steps from which skills are learnt, with times that never go back. Raises Unreadable."""
        reader, time = self._agent.step_reader(session), 0
        for record in records:
            if isinstance(record, Unparsed):
                raise Unreadable(str(record))
            if record.startswith(b"\0") or record.endswith(b"\0"):
                raise Unreadable("bytes that were erased or lost")
            for row in objects_in(record):
                time = max(time, parse_time(row.get("timestamp")) or 0)
                yield from reader.read(row, time)


def objects_in(record: Record) -> list[Json]:
    """The intact records of a line, which holds several or none only after a crash."""
    return [] if isinstance(record, Unparsed) else list(filter(None, rows([record])))


def verbatim(record: Record) -> Spoken:
    text = f"[{record}]" if isinstance(record, Unparsed) else to_text(record.strip(b"\0")) or "[NUL bytes]"
    return Spoken("text", None, [Part(Says.RECORD, text)])


def speaker(agent: Agent, role: Role) -> Callable[[Record], Spoken]:
    """Returns the function that makes a file's records readable. Only transcripts and prompt lists are parsed."""
    return Reader(agent).spoken if role in (Role.TRANSCRIPT, Role.HISTORY) else verbatim
