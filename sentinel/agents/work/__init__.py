"""Reads a transcript as steps of work. The index needs none of this detail, so it is read only when skills ask."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from sentinel.agents.fields import Json, try_object
from sentinel.agents.framing import Record, Unparsed
from sentinel.agents.salvage import salvage
from sentinel.agents.work.claude_code import ClaudeCodeWork
from sentinel.agents.work.codex import CodexWork
from sentinel.agents.work.gemini_cli import GeminiWork
from sentinel.model.clock import parse_time
from sentinel.model.session_steps import Step


class Unreadable(Exception):
    """A part of the transcript cannot be had, so what the session read and changed is not known."""


class _Reader(Protocol):
    def read(self, row: Json, time: int) -> Iterable[Step]: ...


READERS: dict[str, Callable[[str], _Reader]] = {
    "claude-code": ClaudeCodeWork,
    "codex": CodexWork,
    "gemini-cli": GeminiWork,
}


def steps(agent: str, session: str, records: Iterable[Record]) -> Iterator[Step]:
    """In the file's order, with times that never go back. Raises Unreadable."""
    reader, time = READERS[agent](session), 0
    for record in records:
        if isinstance(record, Unparsed):
            raise Unreadable(str(record))
        if record.startswith(b"\0") or record.endswith(b"\0"):
            raise Unreadable("bytes that were erased or lost")
        whole = try_object(record)
        for row in [whole] if whole else map(try_object, salvage(record)[0]):
            time = max(time, parse_time(row.get("timestamp")) or 0)
            yield from reader.read(row, time)
