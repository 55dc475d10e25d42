"""A file of eslogger's output: a message a line as it writes them, or indented as `jq` does, plain or gzipped."""

import gzip
import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from sentinel.host.audit.lines import READ_ERRORS
from sentinel.host.audit.listing import shown
from sentinel.host.eslogger.messages import SOURCE, Message, Translator, parse
from sentinel.host.live import Gap
from sentinel.host.packing import Packer
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.host import Span
from sentinel.model.text import counted

_LONGEST_MESSAGE = 16 << 20
_MESSAGES_PER_STEP = 1024
_OPENING = 1 << 20


def is_eslogger(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with closing(_open(path)) as file:
            opening = file.read(_OPENING)
    except READ_ERRORS:
        return False  # the audit reader says what is wrong with it
    return '"global_seq_num"' in opening and '"audit_token"' in opening


def users_who_ran(path: Path, wanted: Callable[[str, Sequence[str]], bool]) -> set[int]:
    with closing(_Messages(path)) as messages:
        runs = (parsed[0].event.exec for parsed in messages.read(follow=False) if parsed)
        return {run.target.token.ruid for run in runs if run and wanted(run.target.executable.path, run.args)}


class EsloggerLog:
    due = None

    def __init__(
        self, path: Path, uid: int, known: Sequence[Span], is_watched: Callable[[str], bool], *, follow: bool
    ) -> None:
        self.behind = True
        self._known, self._follow = [span for span in known if span.source == SOURCE], follow
        self._messages, self._translator, self._packer = _Messages(path), Translator(uid, is_watched), Packer(SOURCE)
        self._last: int | None = None
        self._damaged = 0

    @property
    def problems(self) -> list[str]:
        name, found = shown(self._messages.path), []
        if self._damaged:
            found.append(f"{name} has {counted(self._damaged, 'piece')} that cannot be read as eslogger's messages.")
        if self._messages.failed:
            found.append(f"Cannot read all of {name}.")
        return found

    def step(self) -> list[Draft]:
        self.behind = False
        for count, parsed in enumerate(self._messages.read(follow=self._follow), 1):
            if parsed:
                self._take(*parsed)
            else:
                self._damaged += 1  # if it was a message, its number is missed
            if count == _MESSAGES_PER_STEP:
                self.behind = True
                break
        batches = self._packer.take()
        # One with no events only extends a span, which can wait for the end of a file that is read once.
        drafts = [draft(Kind.HOST, batch) for batch in batches if batch.events]
        return drafts + ([draft(Kind.SPANS, [batch.span for batch in batches])] if batches else [])

    def close(self) -> list[Draft]:
        self._messages.close()
        return []

    def _take(self, message: Message, time: int) -> None:
        serial = message.global_seq_num
        if self._last is not None and serial != self._last + 1:
            self._packer.interrupt(Gap("eslogger's messages are not in sequence", max(serial - self._last - 1, 0)))
            self._translator.forget()
        self._last = serial
        events = self._translator.events(message, time)
        if events and not any(span.holds(serial, time) for span in self._known):
            for event in events:
                self._packer.add(event)
        else:
            self._packer.advance(serial, time)


class _Messages:
    def __init__(self, path: Path) -> None:
        self.path, self.failed = path, False
        self._file = _open(path)
        self._torn = self._end = ""
        self._parts: list[str] = []
        self._size = 0

    def read(self, *, follow: bool) -> Iterator[tuple[Message, int] | None]:
        """Yields each message, or None for a damaged one. The caller may stop at any point and call again."""
        while line := self._line(follow):
            bare = line.strip()
            if self._parts or bare == "{":
                self._end = self._end if self._parts else line.rstrip().replace("{", "}")
                self._parts.append(bare)
                self._size += len(bare)
                if line.rstrip().removesuffix(",") != self._end and self._size < _LONGEST_MESSAGE:
                    continue
                bare, self._parts, self._size = "".join(self._parts), [], 0
            if bare not in ("", "[", "]"):
                yield parse(bare.removesuffix(",").encode())
        if self._parts and not follow:
            self._parts = []
            yield None

    def close(self) -> None:
        self._file.close()

    def _reopen(self) -> bool:
        """Switches to the new file after a rotation, once eslogger has written to it. Says whether it did."""
        with suppress(OSError):  # between the two files
            named, descriptor = self.path.stat(), self._file.fileno()
            is_cut = named.st_size < os.lseek(descriptor, 0, os.SEEK_CUR)
            if named.st_size and (is_cut or not os.path.samestat(named, os.fstat(descriptor))):
                old, self._file = self._file, _open(self.path)
                old.close()
                self.failed, self._torn = False, ""
                return True
        return False

    def _line(self, follow: bool) -> str:
        try:
            line = "" if self.failed else self._torn + self._file.readline(_LONGEST_MESSAGE)
        except READ_ERRORS:
            line, self.failed = "", True
        if follow and line == self._torn and self._reopen():
            return self._line(follow)
        unfinished = follow and not line.endswith("\n") and len(line) < _LONGEST_MESSAGE
        self._torn = line if unfinished else ""
        return "" if unfinished else line


def _open(path: Path) -> io.TextIOWrapper:
    with path.open("rb") as file:
        start = file.read(4)
    if start.startswith(b"\x1f\x8b"):
        return io.TextIOWrapper(gzip.GzipFile(path), "utf-8-sig", errors="replace")
    return path.open(encoding=json.detect_encoding(start), errors="replace")
