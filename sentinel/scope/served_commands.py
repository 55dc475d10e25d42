"""Tells which commands a server of several projects runs for an excluded session, outside that session's folder.

The host says only that the server ran them. But a call that runs elsewhere states its folder, and an agent records a
call before it runs it. So the excluded sessions' records are read for such calls, and kept in memory alone.
"""

import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from sentinel.agents.registry import unwrap
from sentinel.model import clock
from sentinel.model.runs import Base
from sentinel.scope.excluded_projects import Exclusions, Named
from sentinel.scope.record_paths import text_in
from sentinel.shell.wrappers import plain_command

_COMPARED = 256  # characters of a command
_MOST_COMMANDS = 4096  # for each folder
_MOST_READ = 64 << 20  # of a transcript's end at one time, since sealing waits
_REREAD = 1 << 20  # at the end of a database's session, where rows still change
_NAMES_A_FOLDER_OR_COMMAND = re.compile(rb'(?:cwd|directory|workdir|cmd|command)[\\"\']*\s*:')
_FOLDER = re.compile(r'\b(cwd|directory|workdir)"?\s*:\s*"([^"\n]{1,4096})"')
_COMMAND = re.compile(rf'(?:cmd|command)"?:(?=(.{{1,{2 * _COMPARED}}}))')
_QUOTES = str.maketrans("'`", '""', "\\")


class ServedCommands:
    def __init__(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self._commands: defaultdict[str, dict[str, None]] = defaultdict(dict)  # by their folder's real path
        self._read: dict[Named, tuple[int, str]] = {}  # how far, and the session's own folder there
        self._changed: dict[str, int] = {}  # by agent: when an excluded session last changed in its database
        self._current: set[str] = set()  # the agents whose files were read since `expire`

    def expire(self) -> None:
        """Has the transcripts read on before the next answer."""
        self._current.clear()

    def read_export(self, base: Base, name: str, descriptor: int) -> None:
        """Reads a database's session that the mirror has refused."""
        if (base, name) in self._read:
            self._changed[base.agent] = clock.now()
        self._read_on((base, name), descriptor, _REREAD)

    def is_excluded(self, agent: str, bases: Sequence[Base], argv: Sequence[str], cwd: str, time: int) -> bool:
        """Whether a process that a server of this agent has started in `cwd` runs an excluded session's command."""
        if agent not in self._current:
            self._current.add(agent)
            for file in self._exclusions.excluded_transcripts([base for base in bases if base.agent == agent]):
                self._read_file(file, time - clock.DAY)
        command = wrapped[1] if (wrapped := unwrap(argv)) else plain_command(argv)
        wanted = _squeezed(text_in(json.dumps(command or argv, ensure_ascii=False).encode(errors="replace")))
        if any(wanted[:_COMPARED] in each for each in self._commands.get(cwd, ())):
            return True
        # A database is read a moment after it changes, so the call may be yet to come.
        is_at_work = abs(clock.now() - self._changed.get(agent, 0)) < clock.MINUTE
        return bool(command) and is_at_work and not self._exclusions.has_watched_session(cwd)

    def _read_file(self, file: Named, since: int) -> None:
        path = self._exclusions.path(*file)
        with suppress(OSError):  # it is gone, and what was read of it still counts
            status = os.stat(path)
            is_new = status.st_mtime * clock.SECOND >= since and status.st_size != self._read.get(file, (0,))[0]
            if is_new and stat.S_ISREG(status.st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
                    self._read_on(file, opened.fileno(), 0)

    def _read_on(self, file: Named, descriptor: int, again: int) -> None:
        offset, own = self._read.get(file, (0, ""))
        size, elsewhere, rest = os.fstat(descriptor).st_size, cache(self._elsewhere), b""
        offset = max(offset - again if offset <= size else 0, size - _MOST_READ, 0)
        while offset < size and (chunk := os.pread(descriptor, _REREAD, offset)):
            offset += len(chunk)
            *lines, rest = (rest[-_REREAD:] + chunk).split(b"\n")
            for line in filter(_NAMES_A_FOLDER_OR_COMMAND.search, lines):
                text = text_in(line).translate(_QUOTES)
                stated = _FOLDER.findall(text)
                commands = _COMMAND.findall(_squeezed(text))
                own = next((folder for key, folder in stated if not own or (key == "cwd" and not commands)), own)
                folders = {folder for key, folder in stated if key != "directory"} or {own}
                for folder in filter(None, (elsewhere(os.path.join(own, each)) for each in folders if commands)):
                    self._add(folder, commands)
        self._read[file] = offset - len(rest), own

    def _elsewhere(self, folder: str) -> str | None:
        """The folder as the host names it, unless it is an excluded one."""
        is_path = folder.startswith("/") and folder.isprintable()
        return os.path.realpath(folder) if is_path and not self._exclusions.folders.holds(folder) else None

    def _add(self, folder: str, commands: Sequence[str]) -> None:
        known = self._commands[folder]
        known.update(dict.fromkeys(commands))
        while len(known) > _MOST_COMMANDS:
            del known[next(iter(known))]


def _squeezed(text: str) -> str:
    """Returns the text without the differences between one way to quote it and another."""
    return "".join(text.translate(_QUOTES).split())
