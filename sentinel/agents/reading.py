"""The one way through a transcript's records. What a record means is for its agent to say."""

from collections.abc import Iterable, Iterator

from sentinel.agents.base import Agent
from sentinel.agents.evidence import rows
from sentinel.agents.framing import Record, Unparsed
from sentinel.model.clock import parse_time
from sentinel.model.session_steps import Step


class Unreadable(Exception):
    """A part of the transcript cannot be had, so what the session read and changed is not known."""


def steps(agent: Agent, session: str, records: Iterable[Record]) -> Iterator[Step]:
    """In the file's order, with times that never go back. Raises Unreadable."""
    reader, time = agent.step_reader(session), 0
    for record in records:
        if isinstance(record, Unparsed):
            raise Unreadable(str(record))
        if record.startswith(b"\0") or record.endswith(b"\0"):
            raise Unreadable("bytes that were erased or lost")
        for row in filter(None, rows([record])):
            time = max(time, parse_time(row.get("timestamp")) or 0)
            yield from reader.read(row, time)
