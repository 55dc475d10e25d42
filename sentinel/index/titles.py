"""A session's title, which is the beginning of its first prompt."""

from sentinel.agents import reading
from sentinel.agents.base import Role
from sentinel.agents.framing import Record
from sentinel.index.files import File
from sentinel.model.calls import Says
from sentinel.model.text import shorten

FIRST_LINES = 50  # of a file. The rest are not looked at
_LENGTH = 200


def title_in(file: File, record: Record) -> str | None:
    parts = reading.Reader(file.agent).spoken(record).parts if file.place.role is Role.TRANSCRIPT else ()
    prompt = next((part.text[: 10 * _LENGTH] for part in parts if part.says is Says.PROMPT), None)
    return prompt and shorten(" ".join(prompt.split()), _LENGTH).encode(errors="replace").decode()
