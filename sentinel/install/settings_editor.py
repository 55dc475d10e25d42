"""The one way in which Sentinel changes an agent's settings. All else in the file stays, to the byte.

An edit is a function of a file's text. It returns the same text if there is nothing to do.
"""

import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from sentinel.agents.connections import JOURNAL, Document, Keys, hooks_in, value_at
from sentinel.install import json_edits
from sentinel.memory import home_files
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, text_of
from sentinel.system.accounts import as_user
from sentinel.system.safe_files import write_durably

_MAX_SIZE = 4 << 20
# Matches anything that Sentinel puts into a settings file.
_TRACE = re.compile(r'sentinel(\S* memory |/(\w+/)?client\.py|-ca\b)|"file://[^"]{0,200}/sentinel"')

Edit = Callable[[str], str]


class _UnknownForm(Exception):
    pass


class _Edited(msgspec.Struct, frozen=True):
    """What is needed to restore a file exactly after Sentinel is taken out, such as an empty list that it had."""

    agent: str
    digest: str  # of the text without Sentinel
    start: int
    end: int
    original: str | None  # None: there was no file
    new_folders: int = 0  # how many of the folders above it were made for it


@dataclass(frozen=True)
class Editor:
    """Edits files with one account's rights, and notes in `journal` what is needed to undo that exactly."""

    owner: int
    journal: Path
    mode: int = 0o600  # of a new file

    @classmethod
    def of_home(cls, home: Path, owner: int) -> "Editor":
        return cls(owner, home / JOURNAL)

    def edited(self) -> list[tuple[str, Path]]:
        """Returns the agent and path of each file that the journal lists as edited."""
        with as_user(self.owner):
            return [(each.agent, Path(path_of(path))) for path, each in self._notes().items()]

    def read(self, path: Path) -> Document:
        with as_user(self.owner):
            return _parse(path, _text(path)[1])

    def would_change(self, path: Path, edit: Edit) -> bool:
        """Whether the edit would change the file. Raises SentinelError if the file cannot be edited."""
        with as_user(self.owner):
            _, text = _text(path)
            if changes := _apply(path, text, edit) != text:
                _check_writable(path)
            return changes

    def change(self, agent: str, path: Path, edit: Edit, undo: Edit | None) -> bool:
        """Applies `edit`, and returns whether the file changed. `undo` reverses it, or is None if it is a removal."""
        with as_user(self.owner):
            raw, before = _text(path)
            after: str | None = _apply(path, before, edit)
            if after is None or after == before:
                return False
            _check_writable(path)
            notes, name = self._notes(), text_of(str(path))
            note = notes.get(name)
            if undo and not _TRACE.search(before):
                notes[name] = _difference(agent, path, undo(after), None if raw is None else before)
                self._keep(notes)
            elif not undo and note and note.digest == _digest(after):
                after = None if note.original is None else after[: note.start] + note.original + after[note.end :]
            if after is None:
                _remove(path, note.new_folders if note else 0)
            else:
                _write(path.resolve(), home_files.encoded_like(raw or b"", after), self.mode)
            if not undo and not _TRACE.search(after or "") and note:
                del notes[name]
                self._keep(notes)
            return True

    def put(self, agent: str, path: Path, content: bytes | None) -> None:
        """Writes a file that is wholly Sentinel's among an agent's files. A `content` of None removes it."""
        with as_user(self.owner):
            notes, name = self._notes(), text_of(str(path))
            if content is None:
                _remove(path, notes.pop(name).new_folders if name in notes else 0)
                self._keep(notes)
            elif home_files.read(path) != content:
                self._keep({name: _difference(agent, path, "", None)} | notes)
                _write(path, content, 0o644)

    def _notes(self) -> dict[str, _Edited]:
        try:
            return msgspec.json.decode(home_files.read(self.journal) or b"{}", type=dict[str, _Edited])
        except (msgspec.DecodeError, OSError):
            return {}  # Sentinel can be taken out all the same

    def _keep(self, notes: Mapping[str, _Edited]) -> None:
        if notes:
            home_files.write(self.journal, msgspec.json.encode(notes))
        else:
            _remove(self.journal, 1)


def with_hooks(
    ours: re.Pattern[str],
    events: Keys = (),
    command: str = "",
    timeout: int = 0,
    *,
    flat: bool = False,
    except_for: Mapping[str, str] = {},
) -> Edit:
    """Returns an edit that makes `command` Sentinel's only hook for each of `events`, and removes its others.

    `except_for` has the commands of the events that get another.

    A hook that is right keeps its place, since an agent may trust it by its place.
    """

    def wanted(event: str) -> Document:
        ours_alone = {"type": "command", "command": except_for.get(event, command), "timeout": timeout}
        return ours_alone if flat else {"hooks": [ours_alone]}

    def edit(text: str) -> str:
        document, missing = json_edits.parse(text), list(events)
        for event, number, place, handler in reversed(list(hooks_in(document))):
            group = document["hooks"][event][number]
            if group == wanted(event) and event in missing:
                missing.remove(event)
            elif ours.search(str(handler.get("command"))):
                if others := group.get("hooks"):
                    del others[place]
                text = json_edits.remove(text, ("hooks", event, number, *(("hooks", place) if others else ())))
        if flat and events and "version" not in document:
            text = json_edits.add(text, ("version",), 1, to_list=False)
        for event in missing:
            check_form(json_edits.parse(text), ("hooks", event), list)
            text = json_edits.add(text, ("hooks", event), wanted(event), to_list=True)
        return text

    return edit


def with_toml_value(keys: Keys, value: object) -> Edit:
    """Returns an edit that sets a TOML value. None removes the value, and each table that is then empty."""

    def edit(text: str) -> str:
        check_form(plain := tomllib.loads(text), keys, object)
        if value_at(plain, keys) == value:
            return text
        document = tomlkit.parse(text)
        tables: list[Any] = [document]
        while len(tables) < len(keys) and keys[len(tables) - 1] in tables[-1]:
            tables.append(tables[-1][keys[len(tables) - 1]])
        if value is None:
            for table, key in reversed(list(zip(tables, keys, strict=True))):
                if key == keys[-1] or not (table[key] or "#" in tomlkit.dumps({key: table[key]})):
                    del table[key]
        else:
            key, *below = keys[len(tables) - 1 :]
            nested = value
            for inner in reversed(below):
                nested = {inner: nested}
            item = _inline(nested)
            tables[-1][key] = dict(item) if len(tables) == 1 and below else item
        after = document.as_string()
        if "\r\n" in text and "\n" not in text.replace("\r\n", ""):
            after = after.replace("\r\n", "\n").replace("\n", "\r\n")
        # tomlkit can misplace a key among tables that are dotted, or out of order.
        with suppress(tomllib.TOMLDecodeError):
            if value_at(changed := tomllib.loads(after), keys) == value and _but(changed, keys) == _but(plain, keys):
                return after
        raise _UnknownForm(".".join(keys))

    return edit


def _inline(value: object) -> Any:
    if isinstance(value, str):
        return tomlkit.string(value, multiline="\n" in value)
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _but(document: Document, keys: Keys) -> Document:
    """Returns the document without the value at `keys`, and without tables that are then empty."""
    inner = _but(document.get(keys[0], {}), keys[1:]) if keys[1:] else None
    return {key: value for key, value in document.items() if key != keys[0]} | ({keys[0]: inner} if inner else {})


def check_form(document: Any, keys: Keys, kind: type) -> None:
    for depth, key in enumerate(keys, 1):
        if key not in document:
            return
        if not isinstance(document := document[key], kind if depth == len(keys) else dict):
            raise _UnknownForm(".".join(keys[:depth]))


def _text(path: Path) -> tuple[bytes | None, str]:
    try:
        raw = home_files.read(path)
    except OSError as error:
        raise SentinelError(f"Cannot read {path}: {error.strerror}.") from None
    if raw and len(raw) > _MAX_SIZE:
        raise SentinelError(f"{path} is larger than the limit of {_MAX_SIZE >> 20} MiB, so it was left alone.")
    return raw, home_files.editable(raw or b"", path)


def _parse(path: Path, text: str) -> Document:
    try:
        document = tomllib.loads(text) if path.suffix == ".toml" else json_edits.parse(text)
    except json.JSONDecodeError as error:
        why = f"is not valid JSON: {error.msg} (at line {error.lineno}, column {error.colno})"
    except tomllib.TOMLDecodeError as error:
        last_line = text.rstrip("\n").count("\n") + 1
        why = f"is not valid TOML: {str(error).replace('end of document', f'the end of line {last_line}')}"
    except (ValueError, RecursionError):
        why = "is nested too deeply, or holds too long a number"
    else:
        if isinstance(document, dict):
            return document
        why = "does not hold a JSON object"
    raise SentinelError(f"{path} {why}, so it was left alone.")


def _apply(path: Path, text: str, edit: Edit) -> str:
    _parse(path, text)
    try:
        return edit(text)
    except _UnknownForm as error:
        raise SentinelError(f"{path} has `{error}` in an unknown form, so it was left alone.") from None


def _check_writable(path: Path) -> None:
    real = path.resolve()
    folder = next(each for each in real.parents if each.exists())
    if os.geteuid() != 0 and not all(
        os.access(each, os.W_OK, effective_ids=True) for each in (real, folder) if each.exists()
    ):
        raise SentinelError(f"{real} is read-only, so it was left alone.")


def _write(path: Path, content: bytes, mode: int) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content, mode)
    elif (status := path.stat()).st_nlink > 1:  # replacing the file would break its hard links
        with path.open("r+b", buffering=0) as file:
            file.write(content.ljust(status.st_size))
            file.truncate(len(content))
    else:
        may_keep_group = os.geteuid() == 0 or status.st_gid in os.getgroups()
        write_durably(path, content, stat.S_IMODE(status.st_mode), status.st_gid if may_keep_group else -1)


def _remove(path: Path, folders: int) -> None:
    (path := path.resolve()).unlink(missing_ok=True)
    with suppress(OSError):  # the folder now holds something else
        for folder in path.parents[:folders]:
            folder.rmdir()


def _difference(agent: str, path: Path, undone: str, original: str | None) -> _Edited:
    """Notes how `undone` differs from the original. Only that part is kept, since settings may hold API keys."""
    if original is None:
        return _Edited(agent, _digest(undone), 0, 0, None, sum(not each.exists() for each in path.resolve().parents))
    start = _common(undone, original)
    same = _common(undone[start:][::-1], original[start:][::-1])
    return _Edited(agent, _digest(undone), start, len(undone) - same, original[start : len(original) - same])


def _common(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (they are no paths)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()
