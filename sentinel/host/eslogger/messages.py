"""One message of eslogger's, and the event that it stands for."""

from collections.abc import Callable, Iterator

import msgspec

from sentinel.model.clock import parse_time
from sentinel.model.host import Access, AccessAction, Exec, Exit, Fork, HostEvent, Touch
from sentinel.model.sensitive_paths import is_secret

SOURCE = "eslogger"
_MAX_FOLLOWED = 32_768
_FREAD, _FWRITE = 1, 2


class _File(msgspec.Struct):
    path: str


class _Token(msgspec.Struct):
    pid: int
    ruid: int
    auid: int


class _Process(msgspec.Struct):
    audit_token: _Token | tuple[int, int, int, int, int, int, int, int]  # the second is audit_token_t's own order
    ppid: int
    executable: _File

    @property
    def token(self) -> _Token:
        token = self.audit_token
        return token if isinstance(token, _Token) else _Token(token[5], token[3], token[0])


class _Exec(msgspec.Struct):
    target: _Process
    args: tuple[str, ...]
    cwd: _File | None = None


class _Fork(msgspec.Struct):
    child: _Process


class _Exit(msgspec.Struct):
    stat: int


class _Targeted(msgspec.Struct):
    target: _File
    modified: bool = True  # only a close has it


class _NewPath(msgspec.Struct):
    dir: _File
    filename: str


class _Destination(msgspec.Struct):
    existing_file: _File | None = None
    new_path: _NewPath | None = None

    @property
    def path(self) -> str | None:
        old, new = self.existing_file, self.new_path
        return old.path if old else f"{new.dir.path}/{new.filename}" if new else None


class _Rename(msgspec.Struct):
    source: _File
    destination: _Destination


class _Open(msgspec.Struct):
    file: _File
    fflag: int


class _Create(msgspec.Struct):
    destination: _Destination


class _What(msgspec.Struct):
    open: _Open | None = None
    create: _Create | None = None
    exec: _Exec | None = None
    fork: _Fork | None = None
    exit: _Exit | None = None
    rename: _Rename | None = None
    unlink: _Targeted | None = None
    truncate: _Targeted | None = None
    write: _Targeted | None = None
    close: _Targeted | None = None


class Message(msgspec.Struct):
    time: str
    global_seq_num: int
    process: _Process
    event: _What


_decode = msgspec.json.Decoder(Message).decode


def parse(raw: bytes) -> tuple[Message, int] | None:
    """Returns a message with its time, or None if it is damaged or is no message at all."""
    try:
        message = _decode(raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    time = parse_time(message.time)
    numbers = (message.global_seq_num, message.process.token.pid, message.process.ppid)
    return (message, time) if time is not None and all(0 <= each < 1 << 62 for each in numbers) else None


class Translator:
    """Keeps the watched user's events, and those of their descendants who became another user."""

    def __init__(self, uid: int, is_watched: Callable[[str], bool]) -> None:
        self._uid, self._is_watched = uid, is_watched
        self._followed: set[int] = set()

    def forget(self) -> None:
        """Forgets the followed processes, since after a gap any pid may be another user's."""
        self._followed.clear()

    def events(self, message: Message, time: int) -> list[HostEvent]:
        if event := self.event(message, time):
            return [event]
        process = message.process
        if not self._is_users(process.token):
            return []
        where, exe = (time, message.global_seq_num, process.token.pid, process.ppid), process.executable.path
        found = _accesses(message.event, _touch(message.event, where, exe))
        return [Access(*where, action, exe, path) for action, path in found if path]

    def event(self, message: Message, time: int) -> HostEvent | None:
        what, token = message.event, message.process.token
        if not self._is_users(token):
            return None
        where = (time, message.global_seq_num, token.pid, message.process.ppid)
        if what.exec:
            self._follow(token.pid)
            target, cwd = what.exec.target, what.exec.cwd
            return Exec(*where, target.token.ruid, target.executable.path, what.exec.args, cwd.path if cwd else None)
        if what.fork:
            self._follow(child := what.fork.child.token.pid & 0x7FFFFFFF)
            return Fork(*where, child)
        if what.exit:
            self._followed.discard(token.pid)
            return Exit.of_wait_status(*where, what.exit.stat)
        touch = _touch(what, where, message.process.executable.path)
        return touch if touch and (self._is_watched(touch.path) or self._is_watched(touch.destination or "")) else None

    def _is_users(self, token: _Token) -> bool:
        return self._uid in (token.ruid, token.auid) or token.pid in self._followed

    def _follow(self, pid: int) -> None:
        if len(self._followed) < _MAX_FOLLOWED:
            self._followed.add(pid)


def _accesses(what: _What, touch: Touch | None) -> Iterator[tuple[AccessAction, str | None]]:
    """Yields a message's file accesses. Endpoint Security has no event for a connection to an IP address."""
    if touch:
        yield "delete" if touch.action in ("unlink", "rename") else "write", touch.path
        yield "write", touch.destination
    if what.create:
        yield "write", what.create.destination.path
    if what.open and what.open.fflag & _FREAD and is_secret(what.open.file.path):
        yield "read", what.open.file.path
    if what.open and what.open.fflag & _FWRITE:
        yield "write", what.open.file.path


def _touch(what: _What, where: tuple[int, int, int, int], exe: str) -> Touch | None:
    if what.rename:
        return Touch(*where, "rename", exe, what.rename.source.path, what.rename.destination.path)
    if what.unlink:
        return Touch(*where, "unlink", exe, what.unlink.target.path)
    if what.truncate:
        return Touch(*where, "truncate", exe, what.truncate.target.path)
    written = what.write or what.close
    return Touch(*where, "write", exe, written.target.path, modified=True) if written and written.modified else None
