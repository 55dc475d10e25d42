"""What a call of a file tool does to one file, read from the record that holds the call."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sentinel.agents import patches
from sentinel.agents.base import Agent
from sentinel.agents.fields import Json, as_text, try_object
from sentinel.agents.framing import Record
from sentinel.agents.reading import Reader, objects_in

_NEW_KEYS = ("content", "contents", "file_text", "text", "code_edit", "new_string", "newString", "new_str", "newText")
_OLD_KEYS = ("old_string", "oldString", "old_str", "oldText")
_EFFECTS = {"add": "overwrite", "write": "overwrite", "create": "overwrite", "delete": "delete", "move": "move"}
_MAX_DEPTH = 12


class Change(NamedTuple):
    effect: str  # edit, overwrite, delete or move
    added: str  # the lines that it writes, without those that an edit only keeps
    removed: str = ""  # the lines that an edit takes out


class FileChanges:
    """The records of one transcript that hold a call of a file tool."""

    def __init__(self, agent: Agent, records: Iterable[Record]) -> None:
        reader = Reader(agent)
        self._records: dict[str, list[Record]] = {}
        for record in records:
            for call in reader.calls(record):
                if call.paths:
                    self._records.setdefault(call.id, []).append(record)

    def of(self, call: str, tool: str, path: str) -> Change:
        return change_in([row for record in self._records.get(call, ()) for row in objects_in(record)], tool, path)


def replacements(arguments: object) -> Iterator[tuple[str, str]]:
    """Yields the old and new text of each edit in a file tool's arguments. A whole-file write has no old text."""
    for edit in (each for each in _values(arguments, 0) if isinstance(each, dict)):
        old, new = ([edit[key] for key in keys if isinstance(edit.get(key), str)] for keys in (_OLD_KEYS, _NEW_KEYS))
        if new:
            yield old[0] if old else "", new[0]


def change_in(record: object, tool: str, path: str) -> Change:
    effect = next((effect for word, effect in _EFFECTS.items() if word in tool.lower()), "edit")
    lines: list[str] = []
    removed: list[str] = []
    for value in _values(record, 0):
        if isinstance(value, dict) and any(isinstance(each, str) and _names(each, path) for each in value.values()):
            for edit in (each for each in _values(value, 0) if isinstance(each, dict)):
                old, new = (_lines(edit, keys) for keys in (_OLD_KEYS, _NEW_KEYS))
                lines += [line for line in new if line not in old]
                removed += [line for line in old if line not in new]
        elif isinstance(value, str) and "*** " in value:
            for verb, name, body in patches.sections(value.replace("\\n", "\n")):  # inside a script it is escaped
                if _names(name.strip(), path):
                    effect = "move" if body.startswith("*** Move to") else _EFFECTS.get(verb.lower(), "edit")
                    lines += [line[1:] for line in body.splitlines() if line.startswith("+")]
                    removed += [line[1:] for line in body.splitlines() if line.startswith("-")]
    return Change(effect, "\n".join(lines), "\n".join(removed))


def _lines(edit: Json, keys: Iterable[str]) -> dict[str, None]:
    return dict.fromkeys(line for key in keys for line in (as_text(edit.get(key)) or "").splitlines())


def _names(text: str, path: str) -> bool:
    return bool(text) and f"/{path}".endswith(f"/{text}")


def _values(value: object, depth: int) -> Iterator[object]:
    """Some agents keep a call's arguments as JSON text."""
    if isinstance(value, str) and value.startswith("{"):
        value = try_object(value) or value
    yield value
    if depth < _MAX_DEPTH and isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values(inner, depth + 1)
